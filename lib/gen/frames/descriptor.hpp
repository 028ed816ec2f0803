#pragma once

#include <cstdint>
#include <vector>

namespace rocegate::gen {

// These UDP source ports mark the special frames, so that the receiver can tell them from data.
inline constexpr std::uint16_t kFaultPort = 0xbad0;
inline constexpr std::uint16_t kFloodPort = 0xbad1;
inline constexpr std::uint16_t kLearningPort = 0xbad2;

/// Identifies the payload template whose bytes a buffer holds, and their offset, so that they need
/// not be copied again. 0 means that the contents are unknown.
using TemplateId = std::uint32_t;

/// Room for a frame.
struct Buffer {
    std::uint8_t* data = nullptr;
    TemplateId template_id = 0;
};

/// Describes a frame that has been written into a buffer.
struct FrameDescriptor {
    enum class Kind : std::uint8_t { data, fault, flood, cm, discovery };

    std::uint32_t size = 0;
    std::uint8_t port = 0;
    Kind kind = Kind::data;
    TemplateId template_id = 0;  // of the buffer after the write
};

/// A frame of a handshake or of neighbour discovery, which waits to be sent.
struct ControlFrame {
    std::vector<std::uint8_t> bytes;
    std::uint8_t port = 0;
    FrameDescriptor::Kind kind = FrameDescriptor::Kind::cm;
};

}  // namespace rocegate::gen

#pragma once

#include <cstdint>
#include <vector>

namespace rocegate::gen {

// The UDP source port tells the receiver what a frame was meant to be.
inline constexpr std::uint16_t kFaultPort = 0xbad0;
inline constexpr std::uint16_t kFloodPort = 0xbad1;
inline constexpr std::uint16_t kLearningPort = 0xbad2;

/// Says which template's payload a buffer holds, and where. With 0, that is not known.
using TemplateId = std::uint32_t;

/// Room for a frame.
struct Buffer {
    std::uint8_t* data = nullptr;
    TemplateId template_id = 0;
};

/// A frame that has been written.
struct FrameDescriptor {
    enum class Kind : std::uint8_t { data, fault, flood, cm, discovery };

    std::uint32_t size = 0;
    std::uint8_t port = 0;
    Kind kind = Kind::data;
    TemplateId template_id = 0;  // that its buffer has now
};

/// A frame of a handshake or of neighbour discovery, which waits to be sent.
struct ControlFrame {
    std::vector<std::uint8_t> bytes;
    std::uint8_t port = 0;
    FrameDescriptor::Kind kind = FrameDescriptor::Kind::cm;
};

}  // namespace rocegate::gen

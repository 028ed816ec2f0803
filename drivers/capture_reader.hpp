#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"

struct pcap;

namespace rocegate::drivers {

/// Reads pcap and pcapng, and hands out Ethernet frames. Throws InputError on a bad file.
class CaptureReader {
public:
    struct Record {
        std::span<std::uint8_t> bytes;  // until the next read
        std::uint32_t wire_size;
        Time time;  // since 1970
    };

    /// "-" is standard input.
    explicit CaptureReader(std::string path);

    std::optional<Record> next();

    /// False for Linux cooked captures, whose Ethernet headers are made up.
    bool is_ethernet() const;
    std::uint64_t frames_read() const { return frames_; }
    /// From 0 to 1, if the size is known.
    std::optional<double> progress() const;

private:
    std::string path_;
    std::unique_ptr<pcap, void (*)(pcap*)> handle_;
    int link_type_ = 0;
    std::uint64_t frames_ = 0;
    std::vector<std::uint8_t> frame_;
};

}  // namespace rocegate::drivers

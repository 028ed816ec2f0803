#pragma once

#include "drivers/capture/format.hpp"
#include "drivers/capture/link_types.hpp"
#include "drivers/capture/stream.hpp"

namespace rocegate::drivers {

/// Reads pcap and pcapng, and hands out Ethernet frames. Throws InputError on a bad file.
class CaptureReader {
public:
    struct Record {
        std::span<const std::uint8_t> bytes;  // until the next read
        std::uint32_t wire_size;
        Time time;  // since 1970
        LinkHeader link_header;
        int link_type;
        std::uint32_t snap_length;  // if that has cut it, and otherwise 0
        std::uint32_t interface = 0;
    };

    /// "-" is standard input.
    explicit CaptureReader(std::string path);

    /// Null at the end. The record lasts until the next read.
    const Record* next();

    const std::string& path() const { return path_; }
    /// Whether its first interface is.
    bool is_ethernet() const;
    std::uint64_t frames_read() const { return frames_; }
    std::uint64_t bytes_read() const { return stream_.bytes_read(); }

private:
    std::optional<CaptureFormat::Record> read();

    std::string path_;
    Stream stream_;
    std::unique_ptr<CaptureFormat> format_;
    std::uint64_t frames_ = 0;
    Record record_{};
    std::vector<std::uint8_t> converted_;  // a frame of another link type
};

}  // namespace rocegate::drivers

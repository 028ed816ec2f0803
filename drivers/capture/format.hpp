#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <span>

#include "base/time.hpp"

namespace rocegate::drivers {

/// A format of capture files. Errors are InputErrors, whose text names neither file nor frame.
class CaptureFormat {
public:
    struct Record {
        std::span<const std::uint8_t> bytes;  // until the next read
        std::uint32_t wire_size;
        std::int64_t seconds;  // since 1970
        Duration fraction;
        int link_type;
        std::uint32_t interface = 0;
    };

    virtual ~CaptureFormat() = default;
    virtual std::optional<Record> next() = 0;
    /// Of the first interface.
    virtual int link_type() const = 0;
};

/// These take over the file.
std::unique_ptr<CaptureFormat> open_pcap(std::FILE* file);
std::unique_ptr<CaptureFormat> open_pcapng(std::FILE* file);

}  // namespace rocegate::drivers

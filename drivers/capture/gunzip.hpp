#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <span>

struct z_stream_s;

namespace rocegate::drivers {

/// Unpacks gzip with zlib. libarchive's filter verifies no CRC, and discards the last 64 KiB that
/// it has unpacked from a file that is cut.
class Gunzip {
public:
    using Packed = std::span<const std::uint8_t>;

    static bool recognises(Packed start);

    explicit Gunzip(Packed start);
    ~Gunzip();

    /// Returns 0 at the end. `more` gives the next packed bytes, or none at their end. Throws
    /// InputError on damage, once all that came before it has been read.
    std::size_t read(std::span<std::uint8_t> room, absl::FunctionRef<Packed()> more);

private:
    void feed(Packed packed);

    std::unique_ptr<z_stream_s> zlib_;
    int status_;
};

}  // namespace rocegate::drivers

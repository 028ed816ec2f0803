#pragma once

#include <cstdio>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "drivers/capture/gunzip.hpp"

struct archive;

namespace rocegate::drivers {

/// The file is missing, or may not be read.
struct UnopenedFile : InputError {
    using InputError::InputError;
};

/// It has no content, as when its capture was stopped before the first write.
struct EmptyFile : InputError {
    using InputError::InputError;
};

/// The content of a file or a pipe, which may be compressed.
class Stream {
public:
    /// "-" is standard input. Throws InputError.
    explicit Stream(const std::string& path);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    /// The caller must close it, before this object ends.
    std::FILE* open();
    /// Why the content makes no sense, if the file or its compression is the cause. Nothing can be
    /// read afterwards.
    std::optional<std::string> find_damage();
    /// Of the file as it is stored.
    std::uint64_t bytes_read() const;

private:
    std::span<const std::uint8_t> next_block();
    /// Returns 0 at the end, and -1 once there is `damage_`.
    ssize_t read(std::span<std::uint8_t> room);
    std::string describe_failure() const;

    std::unique_ptr<archive, int (*)(archive*)> archive_;
    std::span<const std::uint8_t> block_;  // what is left of libarchive's latest
    bool has_ended_ = false;
    std::optional<Gunzip> gunzip_;
    std::optional<std::string> damage_;
};

}  // namespace rocegate::drivers

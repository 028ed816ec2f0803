#include "drivers/capture/stream.hpp"

#include <archive.h>
#include <stdio_ext.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace rocegate::drivers {

namespace {

constexpr std::size_t kStreamBlockBytes = 1U << 16U;

}  // namespace

Stream::Stream(const std::string& path) : archive_(archive_read_new(), archive_read_free) {
    archive* const own = archive_.get();
    // Not all filters, since some of the others would start programs.
    for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_lz4,
                               archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                               archive_read_support_format_raw, archive_read_support_format_empty})
        support(own);
    archive_entry* entry = nullptr;
    const int opened =
        archive_read_open_filename(own, path == "-" ? nullptr : path.c_str(), kStreamBlockBytes);
    const int status = opened == ARCHIVE_OK ? archive_read_next_header(own, &entry) : opened;
    if (status == ARCHIVE_EOF) throw EmptyFile("{}: the file is empty", path);
    if (const int code = archive_errno(own); status != ARCHIVE_OK && code > 0 && code != EILSEQ)
        throw UnopenedFile("{}: {}", path, std::strerror(code));
    if (status != ARCHIVE_OK) throw InputError("{}: {}", path, describe_failure());
    block_ = next_block();
    if (Gunzip::recognises(block_)) gunzip_.emplace(block_);
}

std::string Stream::describe_failure() const {
    const int code = archive_errno(archive_.get());
    if (code > 0 && code != EILSEQ) return std::strerror(code);
    const char* text = archive_error_string(archive_.get());
    return fmt::format("the compressed file is corrupt or truncated ({})",
                       text != nullptr ? text : "it ends too soon");
}

std::span<const std::uint8_t> Stream::next_block() {
    const void* bytes = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    if (has_ended_) return {};
    const int status = archive_read_data_block(archive_.get(), &bytes, &size, &offset);
    if (status == ARCHIVE_OK) return {static_cast<const std::uint8_t*>(bytes), size};
    has_ended_ = true;
    if (status != ARCHIVE_EOF) damage_ = describe_failure();
    return {};
}

ssize_t Stream::read(std::span<std::uint8_t> room) {
    std::size_t count = 0;
    if (gunzip_) {
        try {
            count = gunzip_->read(room, [this] { return next_block(); });
        } catch (const InputError& error) {  // it must not pass through stdio and libpcap
            if (!damage_) damage_ = error.what();
        }
    } else {
        if (block_.empty()) block_ = next_block();
        count = std::min(room.size(), block_.size());
        std::copy_n(block_.begin(), count, room.begin());
        block_ = block_.subspan(count);
    }
    return count == 0 && damage_ ? -1 : static_cast<ssize_t>(count);
}

std::FILE* Stream::open() {
    const auto read_for_stdio = [](void* self, char* bytes, std::size_t size) -> ssize_t {
        return static_cast<Stream*>(self)->read({reinterpret_cast<std::uint8_t*>(bytes), size});
    };
    std::FILE* file = fopencookie(this, "r", {.read = read_for_stdio});
    if (file == nullptr) throw std::bad_alloc();
    __fsetlocking(file, FSETLOCKING_BYCALLER);  // only one thread reads it, twice for each frame
    return file;
}

std::optional<std::string> Stream::find_damage() {
    // Corrupt gzip often unpacks to nonsense, and only the CRC at its end says why.
    std::vector<std::uint8_t> discarded(kStreamBlockBytes);
    while (gunzip_ && read(discarded) > 0) continue;
    return damage_;
}

std::uint64_t Stream::bytes_read() const {
    return archive_filter_bytes(archive_.get(), -1);
}

}  // namespace rocegate::drivers

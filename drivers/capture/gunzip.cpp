#include "drivers/capture/gunzip.hpp"

#include <zlib.h>

#include "base/error.hpp"

namespace rocegate::drivers {

bool Gunzip::recognises(Packed start) {
    return start.size() >= 2 && start[0] == 0x1f && start[1] == 0x8b;
}

Gunzip::Gunzip(Packed start) : zlib_(std::make_unique<z_stream>()) {
    constexpr int kWithGzipHeader = 16;
    status_ = inflateInit2(zlib_.get(), MAX_WBITS + kWithGzipHeader);
    if (status_ != Z_OK) throw std::bad_alloc();
    feed(start);
}

Gunzip::~Gunzip() {
    inflateEnd(zlib_.get());
}

void Gunzip::feed(Packed packed) {
    zlib_->next_in = const_cast<Bytef*>(packed.data());
    zlib_->avail_in = static_cast<uInt>(packed.size());
}

std::size_t Gunzip::read(std::span<std::uint8_t> room, absl::FunctionRef<Packed()> more) {
    zlib_->next_out = room.data();
    zlib_->avail_out = static_cast<uInt>(room.size());
    while (zlib_->avail_out == room.size()) {
        if (status_ != Z_OK && status_ != Z_STREAM_END && status_ != Z_BUF_ERROR) {
            throw InputError("the gzip file is corrupt ({}), so its frames may have been altered",
                             zlib_->msg != nullptr ? zlib_->msg : zError(status_));
        }
        // zlib may still hold output when it has used up its input, so it is asked first.
        if (zlib_->avail_in == 0 && status_ != Z_OK) {
            feed(more());
            if (zlib_->avail_in == 0 && status_ == Z_STREAM_END) return 0;
            if (zlib_->avail_in == 0) throw InputError("truncated: the gzip file ends too soon");
        }
        if (status_ == Z_STREAM_END) {
            // Another member may follow, or zeros as padding.
            if (*zlib_->next_in == 0) {
                feed({zlib_->next_in + 1, zlib_->avail_in - 1});
                continue;
            }
            inflateReset(zlib_.get());
        }
        status_ = inflate(zlib_.get(), Z_NO_FLUSH);
    }
    return room.size() - zlib_->avail_out;
}

}  // namespace rocegate::drivers

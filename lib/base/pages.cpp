#include "base/pages.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <system_error>
#include <utility>

namespace rocegate {

namespace {
constexpr std::size_t kHugePage = std::size_t{2} << 20U;
thread_local bool prefaults = false;
}  // namespace

void Pages::map() {
    data_ = mapping_ = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping_ == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot reserve table memory");
    }
}

Pages::Pages(std::size_t bytes, Sparse /*sparse*/) : mapped_bytes_(bytes) {
    map();
    madvise(data_, bytes, MADV_NOHUGEPAGE);
}

Pages::Pages(std::size_t bytes) : mapped_bytes_(bytes + (bytes >= kHugePage ? kHugePage : 1)) {
    map();
    const bool is_large = bytes >= kHugePage;
    std::size_t room = mapped_bytes_;
    if (is_large) std::align(kHugePage, bytes, data_, room);
    // Linux would give a run of small ranges a huge page too. The result is ignored, since without
    // huge pages a table is only slower.
    madvise(data_, bytes, is_large ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (prefaults) std::memset(data_, 0, bytes);
}

/// Linux before 5.14 refuses this, and the pages then come as they are touched.
void Pages::populate(std::size_t bytes) const {
    madvise(data_, bytes, MADV_POPULATE_WRITE);
}

PrefaultPages::PrefaultPages(bool on) : was_on_(std::exchange(prefaults, on)) {}

PrefaultPages::~PrefaultPages() {
    prefaults = was_on_;
}

Pages::~Pages() {
    munmap(mapping_, mapped_bytes_);
}

}  // namespace rocegate

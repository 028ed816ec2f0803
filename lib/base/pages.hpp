#pragma once

#include <cstddef>
#include <type_traits>

namespace rocegate {

/// For a large range of which little is used. It gets small pages, each when it is first touched.
struct Sparse {};
inline constexpr Sparse kSparse;

/// Zeroed memory at a fixed address, which costs nothing until it is touched. Large ranges ask
/// for transparent huge pages, since lookups in a big table are otherwise bound by TLB misses.
class Pages {
public:
    explicit Pages(std::size_t bytes);
    Pages(std::size_t bytes, Sparse sparse);
    ~Pages();
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;

    void* data() const { return data_; }
    /// Gets the memory for the first bytes now. Other threads may be using them meanwhile.
    void populate(std::size_t bytes) const;

private:
    void map();

    std::size_t mapped_bytes_;
    void* mapping_ = nullptr;
    void* data_ = nullptr;
};

/// While one that is on exists, the Pages that its thread makes get their memory at once.
class PrefaultPages {
public:
    explicit PrefaultPages(bool on);
    ~PrefaultPages();
    PrefaultPages(const PrefaultPages&) = delete;
    PrefaultPages& operator=(const PrefaultPages&) = delete;

private:
    bool was_on_;
};

/// An array in Pages, of a type for which all-zero bytes are a valid value.
template <typename T>
class PagedArray {
    static_assert(std::is_trivially_destructible_v<T>);

public:
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    explicit PagedArray(std::size_t size) : pages_(size * sizeof(T)) {}
    PagedArray(std::size_t size, Sparse sparse) : pages_(size * sizeof(T), sparse) {}

    void populate(std::size_t count) const { pages_.populate(count * sizeof(T)); }
    T& operator[](std::size_t index) { return static_cast<T*>(pages_.data())[index]; }
    const T& operator[](std::size_t index) const { return static_cast<T*>(pages_.data())[index]; }

private:
    Pages pages_;
};

}  // namespace rocegate

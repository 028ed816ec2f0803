#pragma once

#include <memory>

namespace rocegate {

/// A value that takes memory only from its first use on. Unlike a unique_ptr, it can be copied.
template <typename Value>
class Lazy {
public:
    Lazy() = default;
    Lazy(const Lazy& other) : value_(other ? std::make_unique<Value>(*other.value_) : nullptr) {}
    Lazy(Lazy&&) noexcept = default;
    Lazy& operator=(Lazy other) noexcept {
        value_ = std::move(other.value_);
        return *this;
    }

    explicit operator bool() const { return value_ != nullptr; }
    Value& get() {
        if (!value_) value_ = std::make_unique<Value>();
        return *value_;
    }

private:
    std::unique_ptr<Value> value_;
};

}  // namespace rocegate

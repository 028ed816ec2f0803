#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace rocegate {

/// Owns a file descriptor.
class Descriptor {
public:
    /// Takes the result of the call named `call`, and throws if that failed.
    Descriptor(int result, const char* call) : number_(result) {
        if (result < 0) throw std::system_error(errno, std::generic_category(), call);
    }
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }

    int get() const { return number_; }

private:
    int number_;
};

}  // namespace rocegate

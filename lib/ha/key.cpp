#include "ha/key.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <sodium.h>

#include <stdexcept>
#include <vector>

namespace rocegate::ha {

Key::Key(std::string_view text) {
    if (sodium_init() < 0) throw std::runtime_error("libsodium does not start");
    const auto secret =
        absl::StripAsciiWhitespace(absl::StripPrefix({text.data(), text.size()}, "\xef\xbb\xbf"));
    length_ = secret.size();
    crypto_generichash(secret_.data(), secret_.size(),
                       reinterpret_cast<const std::uint8_t*>(secret.data()), length_, nullptr, 0);
    for_tags_ = derive("announcement tags");
}

Key::Bytes Key::derive(std::string_view purpose, std::span<const std::uint8_t> salt) const {
    std::vector<std::uint8_t> input(purpose.begin(), purpose.end());
    input.insert(input.end(), salt.begin(), salt.end());
    Bytes derived;
    crypto_generichash(derived.data(), derived.size(), input.data(), input.size(), secret_.data(),
                       secret_.size());
    return derived;
}

Key::Tag Key::tag(std::span<const std::uint8_t> bytes) const {
    Tag result;
    crypto_shorthash_siphashx24(result.data(), bytes.data(), bytes.size(), for_tags_.data());
    return result;
}

bool Key::verify(const Tag& given, std::span<const std::uint8_t> bytes) const {
    return crypto_verify_16(given.data(), tag(bytes).data()) == 0;
}

}  // namespace rocegate::ha

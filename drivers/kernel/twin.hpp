#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "drivers/kernel/admin_state.hpp"
#include "wire/address.hpp"

namespace rocegate::drivers {

/// A port's stand-in within Linux: the TAP interface rg-NAME. It lasts as long as the object,
/// unless the operator has made it beforehand.
class Twin {
public:
    struct Settings {
        std::string port_name;
        wire::Mac mac;
        std::uint32_t mtu;
    };

    static constexpr std::string_view kPrefix = "rg-";

    /// Throws InputError if Linux would refuse the name.
    static std::string name_for(const std::string& port_name);

    // These two go by the ports' names, and throw std::system_error.
    /// The addresses that the operator has given the twins. A twin in a VRF counts as having none,
    /// since they would come back in another network.
    static std::map<std::string, std::vector<wire::Prefix>> addresses_of(
        const std::vector<std::string>& port_names);
    /// It leaves a twin alone that has addresses, or is in a VRF.
    static void restore_addresses(const std::string& port_name,
                                  const std::vector<wire::Prefix>& addresses);

    /// Throws InputError.
    explicit Twin(const Settings& settings);
    ~Twin();
    Twin(const Twin&) = delete;
    Twin& operator=(const Twin&) = delete;

    int index() const { return index_; }
    int descriptor() const { return tap_.get(); }
    bool is_gone() const;
    void set_carrier(bool is_up) const;
    /// Follows the port's MTU, unless the operator has chosen the twin's.
    void change_mtu(std::uint32_t from, std::uint32_t to) const;

    /// Neither blocks. A frame that the kernel does not take is lost, as on a wire.
    void give(std::span<const std::uint8_t> frame) const;
    std::optional<std::size_t> take(std::span<std::uint8_t> buffer) const;

private:
    Descriptor tap_;
    int index_ = 0;
    AdminState admin_state_;
};

}  // namespace rocegate::drivers

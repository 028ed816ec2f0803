#include "forward/bridge/vlans.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::forward {

namespace {

constexpr unsigned kHighestVlan = 4094;

/// One value of an option, in the form PORT=VALUE.
struct PortSetting {
    PortSetting(const char* option, const std::string& text, const std::vector<std::string>& names)
        : place(fmt::format("{} {}", option, quote(text))) {
        const NamedValue given(text);
        if (!given.name) throw InputError("{}: write it as PORT=VLAN", place);
        const std::string& name = *given.name;
        const auto found = std::ranges::find(names, name);
        if (found == names.end()) {
            throw InputError("{}: there is no port named {}{}", place, quote(name),
                             suggestion(name, {names.begin(), names.end()}));
        }
        port = static_cast<PortIndex>(found - names.begin());
        value = given.value;
    }

    std::uint16_t vlan(const std::string& text) const {
        unsigned number = 0;
        if (!absl::SimpleAtoi(text, &number) || number == 0 || number > kHighestVlan)
            throw InputError("{}: {} is not a VLAN from 1 to {}", place, quote(text), kHighestVlan);
        return static_cast<std::uint16_t>(number);
    }

    /// Reads "10", "10-20" or "untagged".
    std::pair<std::uint16_t, std::uint16_t> range(const std::string& text) const {
        if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), "untagged")) return {0, 0};
        const std::vector<std::string> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
        const std::pair vlans(vlan(ends.front()), vlan(ends.back()));
        if (vlans.first > vlans.second)
            throw InputError("{}: the range {} runs backwards", place, quote(text));
        return vlans;
    }

    std::string place;
    PortIndex port = 0;
    std::string value;
};

}  // namespace

VlanMap::VlanMap(const std::vector<std::string>& port_names, const BridgeOptions& options)
    : members_(kVlans, ~PortMask() >> (kMaxPorts - port_names.size())), access_(kMaxPorts) {
    apply(port_names, options);
}

void VlanMap::add_port(PortIndex port, const std::string& name,
                       const std::optional<std::string>& access,
                       const std::optional<std::string>& vlans) {
    for (PortMask& ports : members_) ports.set(port);
    std::vector<std::string> names(port + 1U);
    names.back() = name;
    BridgeOptions options;
    if (access) options.access = {name + "=" + *access};
    if (vlans) options.vlans = {name + "=" + *vlans};
    apply(names, options);
}

void VlanMap::remove_port(PortIndex port) {
    for (PortMask& ports : members_) ports.reset(port);
    access_[port] = 0;
    access_ports_.reset(port);
    restricted_.reset(port);
}

void VlanMap::apply(const std::vector<std::string>& port_names, const BridgeOptions& options) {
    for (const std::string& text : options.access) {
        const PortSetting setting("--access", text, port_names);
        if (access_[setting.port] != 0)
            throw InputError("{}: that port already has an access VLAN", setting.place);
        restrict(setting.port);
        access_[setting.port] = setting.vlan(setting.value);
        access_ports_.set(setting.port);
        members_[access_[setting.port]].set(setting.port);
    }
    for (const std::string& text : options.vlans) {
        const PortSetting setting("--vlans", text, port_names);
        restrict(setting.port);
        for (const std::string& part :
             std::vector<std::string>(absl::StrSplit(setting.value, ','))) {
            const auto [first, last] = setting.range(part);
            if (first == 0 && access_[setting.port] != 0) {
                throw InputError("{}: --access already puts its untagged frames in VLAN {}",
                                 setting.place, access_[setting.port]);
            }
            for (unsigned vlan = first; vlan <= last; ++vlan) members_[vlan].set(setting.port);
        }
    }
}

void VlanMap::restrict(PortIndex port) {
    if (restricted_[port]) return;
    restricted_.set(port);
    for (PortMask& ports : members_) ports.reset(port);
}

}  // namespace rocegate::forward

#include "app/cni/parameters.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <net/if.h>

#include <algorithm>

#include "app/cni/error.hpp"
#include "base/text.hpp"

namespace rocegate::cni {

std::optional<std::string> variable(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

std::string required_variable(const char* name) {
    if (auto value = variable(name)) return *value;
    throw Error(Code::invalid_environment, "{} is not set", name);
}

bool is_identifier(std::string_view text) {
    return !text.empty() && absl::ascii_isalnum(text.front()) &&
           std::ranges::all_of(text, [](char each) {
               return absl::ascii_isalnum(each) || each == '_' || each == '.' || each == '-';
           });
}

std::string container_id() {
    std::string id = required_variable("CNI_CONTAINERID");
    if (is_identifier(id)) return id;
    throw Error(Code::invalid_environment, "CNI_CONTAINERID {} is no container ID", quote(id));
}

std::string interface_name() {
    std::string name = required_variable("CNI_IFNAME");
    // Linux would put a number in the place of "%d".
    if (name.size() < IFNAMSIZ && name != "." && name != ".." &&
        name.find_first_of("/:% \t\n\v\f\r") == std::string::npos)
        return name;
    throw Error(Code::invalid_environment, "CNI_IFNAME {} is no interface name", quote(name));
}

std::optional<std::string> argument(std::string_view key) {
    const std::string all = variable("CNI_ARGS").value_or("");
    const std::string start = std::string(key) + '=';
    std::optional<std::string> found;
    for (const std::string& pair : std::vector<std::string>(absl::StrSplit(all, ';'))) {
        if (!pair.starts_with(start)) continue;
        std::string value = pair.substr(start.size());
        // Runtimes do not escape ";", so another value may have brought the second one along.
        if (found && *found != value)
            throw Error(Code::invalid_environment, "CNI_ARGS has two values for {}", key);
        found = std::move(value);
    }
    return found;
}

}  // namespace rocegate::cni

#include "app/rows.hpp"

#include <fmt/core.h>

#include "base/printable.hpp"

namespace rocegate::app {

std::string field(const Json& object, const char* key) {
    const Json value = object.value(key, Json());
    if (value.is_string()) return printable(value.get<std::string>());
    return value.is_null() ? "-" : to_line(value);
}

std::string scaled(double value) {
    const char* prefix = " kMGT";
    for (; value >= 999.5 && prefix[1] != '\0'; ++prefix) value /= 1000;
    return *prefix == ' ' ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}{}", value, *prefix);
}

std::string ends_of(const Json& object) {
    if (!object.contains("source")) return {};
    const auto qp = [&](const char* key) {
        return object.value(key, 0U) > 1 ? fmt::format(" QP {:#x}", object.value(key, 0U)) : "";
    };
    return field(object, "source") + qp("source_qpn") + " -> " + field(object, "destination") +
           qp("qpn") +
           (object.value("network", Json()).is_null() ? ""
                                                      : " in network " + field(object, "network"));
}

std::string hop_line(const Json& hop) {
    std::string line = hop.at("port").is_null() ? "no port" : "port " + field(hop, "port");
    for (const char* key : {"vlan", "via", "mac"}) {
        if (field(hop, key) != "-") line += fmt::format(" {} {}", key, field(hop, key));
    }
    return line;
}

std::string event_line(const Json& event) {
    std::string line = fmt::format("{} {:<15}", field(event, "time"), field(event, "event"));
    if (event.contains("source")) line += " " + ends_of(event);
    for (const char* key : {"cm", "reason", "partition", "service", "service_id", "port", "claimed",
                            "source_mac", "count", "policy_generation", "error", "message"}) {
        if (field(event, key) != "-") line += fmt::format(" {}={}", key, field(event, key));
    }
    return line;
}

}  // namespace rocegate::app

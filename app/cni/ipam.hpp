#pragma once

#include <optional>
#include <vector>

#include "base/json.hpp"
#include "wire/address.hpp"

namespace rocegate::cni {

/// The addresses and routes in a CNI result.
struct Addressing {
    struct Route {
        wire::Prefix destination;
        std::optional<wire::IpAddress> gateway;
    };
    std::vector<wire::Prefix> addresses;
    std::vector<Route> routes;
};

/// Throws Error if there is no address, or if anything cannot be read.
Addressing addressing_in(const Json& result);

/// The plugin that the configuration leaves addresses to. Its functions throw Error.
class Ipam {
public:
    explicit Ipam(const Json& config);

    Json add() const;
    void check() const { delegate("CHECK"); }
    void del() const { delegate("DEL"); }

private:
    Json delegate(const char* command) const;

    std::string type_;
    std::string program_;
    std::string config_;
};

}  // namespace rocegate::cni

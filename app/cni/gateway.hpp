#pragma once

#include "app/cni/attachment.hpp"
#include "app/cni/config.hpp"
#include "app/cni/subprocess.hpp"
#include "wire/address.hpp"

namespace rocegate::cni {

/// An attachment's port and member, changed by the `rocegate` command. Its functions throw Error.
class Gateway {
public:
    explicit Gateway(const Attachment& attachment);

    /// Changes nothing. A change that was tried without an answer would have to be undone.
    void require_bridge_and_policy() const;
    void require_uplink() const;

    void add_port() const;
    void remove_port() const;
    void check_port() const;
    /// Returns once the gateway has seen the port's link come up. Until then it sends nothing
    /// there.
    void await_link() const;

    /// These two return once every gateway enforces the change.
    void add_member(const std::vector<wire::Prefix>& addresses) const;
    void remove_member() const;
    void check_member(const std::vector<wire::Prefix>& addresses) const;

private:
    using Words = std::vector<std::string>;

    Outcome run(Words command, const Words& options, const Words& operands) const;
    Outcome show_tenant() const;
    std::vector<Json> list_ports() const;
    void change_member(Words command, unsigned least_gateways) const;

    const Attachment& attachment_;
    Config config_;
    std::string program_;
};

}  // namespace rocegate::cni

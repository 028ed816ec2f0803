#pragma once

// Each command takes its options as a plain struct and returns the exit status. Only cli/ knows
// the command line.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "admin/new_members.hpp"
#include "fleet/confirmation.hpp"
#include "gen/plan/load.hpp"
#include "gen/plan/profile.hpp"
#include "ha/options.hpp"
#include "runtime/options.hpp"

namespace rocegate::app {

inline constexpr int kSuccess = 0;
inline constexpr int kNegative = 1;
inline constexpr int kBadInput = 2;

struct RunOptions {
    std::string policy;
    fleet::Credentials etcd;
    std::optional<std::string> name;
    runtime::Options gateway;
    ha::Options group;
    std::optional<std::string> state;
    bool no_state = false;
    std::optional<std::string> control;
    std::optional<std::string> metrics;
    std::optional<std::string> audit_log;
    std::optional<double> duration;
    bool json = false;
};
int run(const RunOptions& options);

struct DoctorOptions {
    RunOptions run;
    std::optional<std::string> config;
    std::optional<std::string> user;
};
int doctor(const DoctorOptions& options);

struct CaptureOptions {
    std::vector<std::string> files;
    bool decapsulates = false;
};

struct AuditOptions {
    fleet::Credentials etcd;
    std::optional<std::string> policy;
    CaptureOptions capture;
    bool assumes_handshakes = false;
    std::optional<std::string> dropped;
    bool json = false;
};
int audit(const AuditOptions& options);

struct FlowsOptions {
    fleet::Credentials etcd;
    CaptureOptions capture;
    std::optional<std::string> control;
    std::optional<std::string> policy;
    // Filters.
    std::optional<wire::Prefix> address;
    std::optional<std::uint32_t> qpn;
    std::optional<std::string> endpoint;
    std::optional<std::string> partition;
    bool only_unhealthy = false;
    std::optional<std::string> sort;
    std::optional<std::string> by;
    bool all = false;
    std::optional<std::string> html;
    bool json = false;
};
int flows(const FlowsOptions& options);
int suggest(const FlowsOptions& options);

struct CheckOptions {
    fleet::Credentials etcd;
    std::string policy;
    std::optional<std::string> against;
    bool all = false;
    bool json = false;
};
int check(const CheckOptions& options);

struct ExplainOptions {
    fleet::Credentials etcd;
    std::optional<std::string> policy;
    std::optional<std::string> control;
    std::string source;
    std::string destination;
    std::optional<std::string> network;
    std::optional<std::string> pkey;
    std::optional<std::uint16_t> service;
    std::optional<std::uint32_t> qpn;
    std::optional<std::string> port;
    std::optional<std::uint16_t> vlan;
    std::optional<std::uint32_t> vni;
    std::optional<std::string> mac;
    bool is_other_ip = false;
    bool json = false;
};
int explain(const ExplainOptions& options);

/// An option's value for one port, whose name may be left out if it is the only one.
template <typename Value>
struct ForPort {
    std::string port;
    Value value;
};

struct GenOptions {
    fleet::Credentials etcd;
    std::optional<std::string> policy;
    gen::Profile profile;
    gen::Load load;
    std::vector<ForPort<wire::Prefix>> addresses;
    std::vector<ForPort<gen::Interface>> next_hops;
    std::vector<ForPort<std::uint16_t>> vlans;
    std::vector<ForPort<wire::Mac>> macs;
    std::optional<std::string> scenario;
    std::optional<std::string> write;
    drivers::PortOptions ports;
    drivers::EalOptions eal;
    bool send_only = false;
    bool search = false;
    bool sweep = false;
    bool per_qp = false;
    std::optional<std::string> html;
    bool json = false;
};
int gen(const GenOptions& options);

struct FleetOptions {
    std::string url;
    fleet::Credentials etcd;
    std::string policy;
    std::optional<std::int64_t> revision;
    bool is_forced = false;
    bool waits = false;
    fleet::Wait wait;
    bool json = false;
};
int push(const FleetOptions& options);
int show_fleet(const FleetOptions& options);

struct TenantOptions {
    std::string policy;  // a directory, or a key in etcd
    fleet::Credentials etcd;
    std::string name;
    std::string file;
    bool replaces = false;
    bool is_forced = false;
    bool json = false;
};
int add_tenant(const TenantOptions& options);
int remove_tenant(const TenantOptions& options);
int list_tenants(const TenantOptions& options);
int show_tenant(const TenantOptions& options);

struct MemberOptions {
    std::string policy;
    fleet::Credentials etcd;
    std::string tenant;
    admin::NewMembers members;
    std::optional<double> ttl;
    bool if_present = false;
    bool waits = false;
    fleet::Wait wait;
    bool json = false;
};
int add_members(const MemberOptions& options);
int remove_members(const MemberOptions& options);

struct HistoryOptions {
    std::string policy;
    fleet::Credentials etcd;
    std::int64_t revision = 0;
    std::optional<std::size_t> count;
    bool keeps_members = false;
    bool is_dry_run = false;
    bool json = false;
};
int show_history(const HistoryOptions& options);
int roll_back(const HistoryOptions& options);

struct RemoteOptions {
    std::string control;
    std::map<std::string, std::string> fields;  // of the request
    std::optional<std::uint32_t> qpn;
    std::optional<std::uint64_t> count;
    std::optional<double> duration;
    std::string file;
    bool is_forced = false;
    bool json = false;
};
int status(const RemoteOptions& options);
int reload(const RemoteOptions& options);
int list_qps(const RemoteOptions& options);
int list_connections(const RemoteOptions& options);
int list_usage(const RemoteOptions& options);
int add_port(const RemoteOptions& options);
int remove_port(const RemoteOptions& options);
int list_ports(const RemoteOptions& options);
int list_fdb(const RemoteOptions& options);
int list_routes(const RemoteOptions& options);
int list_neighbours(const RemoteOptions& options);
int add_qp(const RemoteOptions& options);
int remove_qp(const RemoteOptions& options);
int drain(const RemoteOptions& options);
int resume(const RemoteOptions& options);
int follow_events(const RemoteOptions& options);
int capture(const RemoteOptions& options);
int trace(const RemoteOptions& options);
int top(const RemoteOptions& options);

/// Parses the command line and runs the command that it names.
int dispatch(std::vector<std::string> arguments);

}  // namespace rocegate::app

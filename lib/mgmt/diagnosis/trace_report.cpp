#include "mgmt/diagnosis/trace_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "datapath/trace/decoded_frame.hpp"
#include "mgmt/diagnosis/phrases.hpp"
#include "wire/upper_layer.hpp"

namespace rocegate::mgmt {

namespace {

using datapath::TracePath;

/// In the order in which a frame passes them.
enum class Step : std::uint8_t { receive, parse, icrc, endpoints, partition, entry, rate, egress };

/// The step that gives a verdict before the forward stage.
Step step_of(Verdict verdict) {
    switch (verdict) {
    case Verdict::standby:
    case Verdict::announcement: return Step::receive;
    case Verdict::oversize:
    case Verdict::rocev1:
    case Verdict::truncated:
    case Verdict::malformed: return Step::parse;
    case Verdict::bad_icrc: return Step::icrc;
    case Verdict::unknown_tunnel:
    case Verdict::unknown_source:
    case Verdict::spoofed_source:
    case Verdict::unknown_destination: return Step::endpoints;
    case Verdict::not_roce:
    case Verdict::bad_pkey:
    case Verdict::no_partition:
    case Verdict::limited_pair:
    case Verdict::denied: return Step::partition;
    case Verdict::over_rate: return Step::rate;
    case Verdict::impaired:
    case Verdict::forward: return Step::egress;
    default: return Step::entry;
    }
}

std::string protocol_of(const wire::Frame& frame, std::size_t size) {
    const wire::UpperLayer upper =
        wire::upper_layer_of({frame.ip(), size - frame.ip_offset}, frame.ipv6);
    if (upper.protocol == IPPROTO_ICMP || upper.protocol == IPPROTO_ICMPV6) return "ICMP";
    if ((upper.protocol != IPPROTO_TCP && upper.protocol != IPPROTO_UDP) || !upper.has_ports())
        return fmt::format("IP protocol {}", upper.protocol);
    return fmt::format("{} to port {}", upper.protocol == IPPROTO_TCP ? "TCP" : "UDP",
                       upper.destination_port());
}

class StageReport {
public:
    StageReport(const datapath::TracedFrame& traced, const policy::Policy& policy,
                const runtime::PortTable& ports, Json& event)
        : record_(traced.record),
          policy_(policy),
          ports_(ports),
          decoded_(policy, traced.kept()),
          addresses_(decoded_.addresses()),
          last_(record_.path == TracePath::refused_on_arrival ? Step::receive
                                                              : step_of(record_.judged.verdict)),
          event_(event) {}

    void write() {
        const bool is_roce = decoded_.frame.is_roce();
        add(Step::receive, "receive", received());
        if (last_ != Step::receive) note("flow cache", cached());
        add(Step::parse, "parse", parsed());
        if (is_roce) add(Step::icrc, "ICRC", icrc());
        add(Step::endpoints, "endpoints", endpoints());
        add(Step::partition, "partition", partition());
        if (is_roce) add(Step::entry, "entry", entry());
        if (last_ >= Step::rate) {
            const std::string text = rate();
            if (!text.empty() || last_ == Step::rate) add(Step::rate, "rate", text);
        }
        if (last_ == Step::egress || record_.is_forwarded ||
            record_.verdict != record_.judged.verdict)
            note("way out", egress());
    }

private:
    void note(const char* stage, const std::string& text) {
        event_["stages"].push_back({{"stage", stage}, {"text", text}});
    }

    /// Leaves out the steps that the frame did not reach.
    void add(Step step, const char* stage, std::string text) {
        if (step > last_) return;
        if (step == last_)
            text += (text.empty() ? "" : "; ") + verdict_phrase(record_.judged.verdict);
        note(stage, text);
    }

    policy::EndpointId endpoint_at(std::size_t end) const {
        const auto& address = addresses_[end];
        return address ? policy_.endpoint_at(*address, decoded_.network) : policy::kNoEndpoint;
    }

    std::string received() const {
        return fmt::format(
            "{} bytes by {}", record_.size,
            link_phrase(ports_.name_of(record_.port), event_.value("vlan", std::uint16_t{0}),
                        wire::Mac::parse(event_.value("source_mac", ""))));
    }

    std::string cached() {
        const char* state = record_.path == TracePath::cache_hit        ? "hit"
                            : record_.path == TracePath::cache_miss     ? "miss"
                            : record_.path == TracePath::cache_bypassed ? "bypassed"
                                                                        : nullptr;
        if (state == nullptr) return "not used, since the frame has waited";
        event_["flow_cache"] = state;
        return state;
    }

    std::string parsed() {
        const wire::Frame& frame = decoded_.frame;
        const std::string tunnel = decoded_.vni ? fmt::format(", in VNI {} from {}", *decoded_.vni,
                                                              decoded_.tunnel_ends[0].to_string())
                                                : "";
        if (frame.kind == wire::Frame::Kind::not_ip)
            return (addresses_[0] ? "ARP" : "not IP") + tunnel;
        if (!decoded_.is_well_formed) return "IP" + tunnel;
        if (!frame.is_roce())
            return protocol_of(frame, decoded_.size) + ", which is not RoCE" + tunnel;
        event_.update({{"opcode", frame.bth().opcode},
                       {"psn", frame.bth().psn.get()},
                       {"pkey", frame.pkey().value()}});
        return fmt::format("RoCEv2 {}, QP {:#x}, PSN {}, P_Key {:#06x}{}",
                           event_.value("cm", fmt::format("opcode {:#04x}", frame.bth().opcode)),
                           number(frame.qpn()), frame.bth().psn.get(), frame.pkey().value(),
                           tunnel);
    }

    std::string icrc() const {
        if (last_ == Step::icrc) return "";
        if (record_.mirrored_bytes != 0)
            return fmt::format("not checked, since the mirror has kept only {} bytes",
                               record_.mirrored_bytes);
        if (decoded_.frame.is_trimmed()) return "none, since a switch has trimmed the frame";
        return record_.checks_every_icrc ? "good" : "not found wrong; --icrc verifies only some";
    }

    std::string endpoints() const {
        std::vector<std::string> parts;
        for (std::size_t end = 0; end < addresses_.size(); ++end) {
            const auto& address = addresses_[end];
            if (!address) continue;
            const policy::EndpointId id = endpoint_at(end);
            parts.push_back(fmt::format("{} is {}", address->to_string(),
                                        id != policy::kNoEndpoint ? policy_.endpoint(id).name
                                        : address->is_multicast() ? "a group"
                                                                  : "in no endpoint"));
        }
        if (parts.empty()) parts.emplace_back("it has no IP addresses");
        if (event_.contains("network") && !event_["network"].is_null())
            parts.back() += " in network " + event_["network"].get<std::string>();
        if (record_.judged.verdict == Verdict::spoofed_source) add_bindings(parts);
        return fmt::format("{}", fmt::join(parts, "; "));
    }

    void add_bindings(std::vector<std::string>& parts) const {
        if (endpoint_at(0) != policy::kNoEndpoint)
            parts.push_back(binding_phrase(policy_.endpoint(endpoint_at(0))));
        if (decoded_.vni)
            parts.emplace_back(
                "the tunnel's source must be one of the network's vteps, and keep to its binding");
    }

    std::string partition() const {
        const wire::PKey key = record_.judged.key;
        const policy::Partition* chosen = policy_.partition(key.partition());
        if (chosen != nullptr) {
            return fmt::format("{} ({:#06x}), with a {} key", chosen->name, chosen->number,
                               key.is_full() ? "full" : "limited");
        }
        return last_ == Step::partition ? "" : "none is needed for such traffic";
    }

    std::string entry() {
        const wire::Frame& frame = decoded_.frame;
        if (last_ < Step::entry) return "";
        if (event_.contains("cm")) {
            const std::string detail = event_.value("detail", "");
            return "checked by connection tracking" + (detail.empty() ? "" : ": " + detail);
        }
        const bool is_new = record_.judged.punt == datapath::PuntReason::learn;
        if (is_new && last_ != Step::entry) return "none yet, so one is learned from this frame";
        if (record_.entry) {
            event_["entry"] = describe(*record_.entry, policy_);
            return entry_phrase(*record_.entry, policy_, frame.source());
        }
        return last_ == Step::entry ? "none" : "none is needed for such a frame";
    }

    std::string rate() {
        const policy::EndpointId sender = endpoint_at(0);
        const policy::EndpointId receiver = endpoint_at(1);
        std::uint16_t number = record_.judged.key.partition();
        // Such a frame needs no partition to pass, but the rate of its ends' partition holds.
        if (number == 0 && !decoded_.frame.is_roce() &&
            policy_.model().other == policy::Other::forward && sender != policy::kNoEndpoint &&
            receiver != policy::kNoEndpoint) {
            if (const auto access = choose_partition(policy_, sender, receiver, wire::kDefaultPKey))
                number = access.key.partition();
        }
        const Json& rates = event_["rates"] =
            record_.has_rates && decoded_.frame.kind != wire::Frame::Kind::not_ip
                ? rates_between(policy_, sender, receiver, number)
                : Json::array();
        std::string text = rates_phrase(rates);
        if (record_.path == TracePath::after_rate) text += text.empty() ? "delayed" : "; delayed";
        return text;
    }

    std::string egress() {
        if (!record_.is_forwarded && record_.egress.none()) return verdict_phrase(record_.verdict);
        if (record_.egress.none()) return "none, since a tap sends nothing";
        std::vector<std::string> names;
        for (PortIndex port = next_port(record_.egress); port < kMaxPorts;
             port = next_port(record_.egress, ++port))
            names.push_back(ports_.name_of(port));
        event_["egress_ports"] = names;
        std::string text = link_phrase(fmt::format("{}", fmt::join(names, " and ")),
                                       record_.next_vlan, record_.next_mac);
        if (record_.has_waited_for_neighbour) text += ", after waiting for that neighbour";
        if (!record_.is_forwarded) return text + "; " + verdict_phrase(record_.verdict);
        if (record_.wants_ecn_mark) text += "; marked for congestion if it is ECN-capable";
        if (record_.verdict != Verdict::forward) text += "; only monitor mode lets it pass";
        return text;
    }

    const datapath::TraceRecord& record_;
    const policy::Policy& policy_;
    const runtime::PortTable& ports_;
    datapath::DecodedFrame decoded_;
    std::array<std::optional<wire::IpAddress>, 2> addresses_;
    Step last_;
    Json& event_;
};

}  // namespace

void add_stages(const datapath::TracedFrame& frame, const policy::Policy& policy,
                const runtime::PortTable& ports, Json& event) {
    event["verdict"] = frame.record.is_forwarded       ? "forward"
                       : is_drop(frame.record.verdict) ? "drop"
                                                       : "consume";
    StageReport(frame, policy, ports, event).write();
}

}  // namespace rocegate::mgmt

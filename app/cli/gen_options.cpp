#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "app/cli/command_line.hpp"
#include "app/cli/shared_options.hpp"
#include "base/arguments.hpp"
#include "base/bit_rate.hpp"

namespace rocegate::app {

namespace {

template <typename Enum, std::size_t Count>
std::optional<Enum> parse_word(const std::array<std::string_view, Count>& words,
                               const std::string& text) {
    const auto found = std::ranges::find(words, absl::AsciiStrToLower(text));
    if (found == words.end()) return std::nullopt;
    return static_cast<Enum>(found - words.begin());
}

/// An option that takes words, which stand for an enumeration's values in its order.
template <typename Enum, typename Target, std::size_t Count>
CLI::Option* add_words(CLI::App& command, const std::string& name, Target& target,
                       const std::array<std::string_view, Count>& words,
                       const std::string& description) {
    const auto parse = [&words](const std::string& text) { return parse_word<Enum>(words, text); };
    CLI::Option* option = add_parsed(command, name, target, parse,
                                     fmt::format("one of {}", fmt::join(words, ", ")), description)
                              ->type_name(fmt::format("{}", fmt::join(words, "|")));
    if constexpr (requires { target.clear(); })
        option->delimiter(',')->expected(1, -1)->allow_extra_args();
    return option;
}

template <typename Value, typename Parse>
CLI::Option* add_for_port(CLI::App& command, const std::string& name,
                          std::vector<ForPort<Value>>& target, Parse parse, const std::string& what,
                          const std::string& description) {
    const auto parse_both = [parse](const std::string& text) -> std::optional<ForPort<Value>> {
        const NamedValue given(text);
        const std::optional<Value> value = parse(given.value);
        if (!value) return std::nullopt;
        return {{given.name.value_or(""), *value}};
    };
    return add_parsed(command, name, target, parse_both, what, description);
}

std::optional<gen::Interface> parse_next_hop(const std::string& text) {
    const gen::Interface interface {
        .next_hop = wire::IpAddress::parse(text), .next_hop_mac = wire::Mac::parse(text)
    };
    return interface.has_router() ? std::optional(interface) : std::nullopt;
}

std::optional<std::uint16_t> parse_between(const std::string& text, unsigned least, unsigned most) {
    unsigned number = 0;
    if (!absl::SimpleAtoi(text, &number) || number < least || number > most) return std::nullopt;
    return number;
}

std::optional<std::pair<std::uint16_t, std::uint16_t>> parse_port_range(const std::string& text) {
    const std::size_t dash = text.find('-');
    const auto first = parse_between(text.substr(0, dash), 1, UINT16_MAX);
    const auto last = parse_between(text.substr(dash + 1), first.value_or(1), UINT16_MAX);
    if (!first || !last) return std::nullopt;
    return {{*first, *last}};
}

CLI::Option* add_time(CLI::App& command, const std::string& name, Duration& time, double unit,
                      const std::string& description) {
    return command.add_option_function<double>(
        name, [&time, unit](double value) { time = from_seconds(value * unit); }, description);
}

/// An option that takes [SENDER=]VALUE,...
template <typename Parse>
void add_class_option(CLI::App& command, const std::string& name,
                      std::vector<gen::ClassRule>& rules, Parse parse, const std::string& what,
                      const std::string& description) {
    const auto parse_rule = [parse](const std::string& text) -> std::optional<gen::ClassRule> {
        const NamedValue given(text);
        gen::ClassRule rule{given.name.value_or("")};
        const std::vector<std::string> words = absl::StrSplit(given.value, ',');
        for (const std::string& word : words) {
            const auto value = parse(CLI::detail::trim_copy(word));
            if (!value) return std::nullopt;
            rule.values.push_back(static_cast<std::uint8_t>(*value));
        }
        return rule;
    };
    add_parsed(command, name, rules, parse_rule, what + ", or a list of them as in SENDER=A,B",
               description)
        ->type_name("[SENDER=]LIST");
}

void add_class_options(CLI::App& command, gen::FrameClass kind, gen::Marking& marking) {
    constexpr std::array kFrames{
        " of data; QPs take a list in turn, and SENDER is a port or address",
        " of ACKs (default: as for data)", " of CNPs (default: as for data)"};
    const auto up_to = [](unsigned most) {
        return [most](const std::string& text) -> std::optional<unsigned> {
            unsigned number = 0;
            if (!CLI::detail::lexical_cast(text, number) || number > most) return std::nullopt;
            return number;
        };
    };
    const auto parse_ecn = [](const std::string& text) {
        return parse_word<gen::Ecn>(gen::kEcnNames, text);
    };
    const std::string start(gen::kClassOptionPrefixes.at(kind));
    const std::string frames = kFrames.at(kind);
    add_class_option(command, start + "dscp", marking.dscp, up_to(63), "a number from 0 to 63",
                     "The DSCP" + frames);
    add_class_option(command, start + "pcp", marking.pcp, up_to(7), "a number from 0 to 7",
                     "The VLAN priority" + frames);
    const std::string names = fmt::format("{}", fmt::join(gen::kEcnNames, ", "));
    add_class_option(command, start + "ecn", marking.ecn, parse_ecn, "one of " + names,
                     "The ECN bits (" + names + ")" + frames);
}

void add_network_options(CLI::App& command, GenOptions& options) {
    command.option_defaults()->group("Addresses and classes");
    add_for_port(command, "--address", options.addresses, wire::Prefix::parse,
                 "an address, with or without a prefix length", "A host on that port; repeat it")
        ->type_name("[PORT=]ADDR[/LEN]");
    add_for_port(command, "--next-hop", options.next_hops, parse_next_hop, "an address or a MAC",
                 "The router on that port")
        ->type_name("[PORT=]ADDR");
    add_for_port(
        command, "--port-vlan", options.vlans,
        [](const std::string& text) { return parse_between(text, 1, 4094); },
        "a VLAN from 1 to 4094", "Tag all frames on that port")
        ->type_name("[PORT=]ID");
    add_for_port(command, "--port-mac", options.macs, wire::Mac::parse, "a MAC",
                 "The MAC of all hosts on that port")
        ->type_name("[PORT=]MAC");
    gen::Profile& profile = options.profile;
    command.add_flag("--ipv6", profile.ipv6, "Use only IPv6");
    command
        .add_option("--vlan", profile.vlan, "Tag the frames of endpoints that are bound to no VLAN")
        ->check(between(1, 4094));
    add_parsed(command, "--udp-ports", profile.udp_ports, parse_port_range,
               "a range of ports such as 50000-50015", "Source ports (default: 49152-65535)")
        ->type_name("FIRST-LAST");
    for (const gen::FrameClass kind : {gen::kData, gen::kAck, gen::kCnp})
        add_class_options(command, kind, profile.markings.at(kind));
}

void add_peer_options(CLI::App& command, gen::Profile& profile) {
    command.option_defaults()->group("One end only");
    add_words<gen::Role>(command, "--role", profile.role, gen::kRoleNames,
                         "Which ends to play (default: both, or client with --peer)");
    add_parsed(command, "--peer", profile.peers, wire::IpAddress::parse, "an address",
               "Connect to this server, which may be a real host; repeat it")
        ->type_name("ADDR");
    command.add_option("--service", profile.service, "The RDMA-CM port (default: 4420)")
        ->check(between(1, UINT16_MAX));
    command.add_option("--rkey", profile.rkey, "The key of the memory that requests name");
    command.add_option("--remote-address", profile.remote_address, "Its address");
}

void add_reliable_options(CLI::App& command, GenOptions& options) {
    command.option_defaults()->group("Reliable mode");
    gen::rc::Settings& settings = options.profile.transport;
    command.add_flag("--reliable", options.profile.is_reliable,
                     "Acknowledge, retransmit and obey congestion notices");
    command
        .add_option("--window", settings.window, "Unacknowledged packets of a QP (default: 128)")
        ->check(between(1, gen::rc::kLargestWindow));
    add_time(command, "--retry-timeout", settings.timeout, 1e-3, "Milliseconds (default: 67)")
        ->check(between(0.01, 10'000));
    command.add_option("--retries", settings.retries, "Until a QP fails (default: 7)")
        ->check(between(0, 255));
    command
        .add_option_function<unsigned>(
            "--rnr-retries",
            [&settings](unsigned count) {
                settings.rnr_retries = static_cast<std::uint8_t>(count);
            },
            "After RNR NAKs, if the peer allows as many (default: 7, which is for ever)")
        ->check(between(0, gen::rc::kEndlessRnrRetries));
    add_time(command, "--stagger", options.load.stagger, 1, "Seconds between the starts of two QPs")
        ->check(between(0, 60));
    gen::rc::DcqcnSettings& dcqcn = settings.dcqcn;
    command.add_flag("--dcqcn,!--no-dcqcn", dcqcn.is_on, "Slow down for CNPs (the default)");
    const auto add_rate = [&](const char* name, auto& rate, const char* description) {
        add_parsed(command, name, rate, parse_bit_rate, "a rate from 100kbit to 10Tbit",
                   description)
            ->type_name("RATE");
    };
    add_rate("--line-rate", dcqcn.line_rate, "Where DCQCN starts (default: the port's speed)");
    add_rate("--dcqcn-least-rate", dcqcn.least_rate, "(default: 1Mbit)");
    add_rate("--dcqcn-increase", dcqcn.increase, "The additive step (default: 40Mbit)");
    add_rate("--dcqcn-hyper-increase", dcqcn.hyper_increase, "(default: 400Mbit)");
    command.add_option("--dcqcn-gain", dcqcn.gain, "(default: 0.00390625)")
        ->check(between(1e-6, 1));
    command
        .add_option("--dcqcn-bytes", dcqcn.increase_bytes, "The byte counter (default: 10000000)")
        ->check(between(1, 1e9));
    for (const auto& [name, time, description] :
         {std::tuple{"--dcqcn-timer", &dcqcn.increase_period, "µs between increases (default: 55)"},
          {"--dcqcn-alpha-timer", &dcqcn.alpha_period, "µs between decays (default: 55)"},
          {"--cnp-interval", &dcqcn.cnp_interval, "Least µs between a QP's CNPs (default: 50)"}})
        add_time(command, name, *time, 1e-6, description)->check(between(1, 1e6));
}

void add_profile_options(CLI::App& command, gen::Profile& profile) {
    constexpr int kMostSizes = 256;
    command.option_defaults()->group("Traffic");
    command.add_option("--qps", profile.connections, "Connections (default: 16, or one per pair)")
        ->check(between(1, gen::kMaxConnections));
    add_words<gen::Pattern>(command, "--pattern", profile.pattern, gen::kPatternNames,
                            "Who sends to whom (default: pairs)");
    command.add_option("--hosts", profile.hosts, "Hosts in the pattern")
        ->check(between(2, gen::kMaxHosts));
    command
        .add_option("--pairs", profile.pairs, "Pairs of hosts (default: 100, or one per endpoint)")
        ->check(between(1, gen::kMaxConnections));
    command
        .add_option("--payload", profile.sizes,
                    "Bytes per message; several make a mix (default: 1024)")
        ->delimiter(',')
        ->expected(1, kMostSizes)
        ->check(between(0, gen::kMaxMessageBytes));
    add_words<gen::Verb>(command, "--op", profile.verbs, gen::kVerbNames,
                         "Operations (default: send)");
    command.add_option("--mtu", profile.mtu, "The path MTU")
        ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}))
        ->capture_default_str();
    command.add_flag("--ack", profile.acks, "Acknowledge each SEND and WRITE");
    command.add_flag("--cm,!--no-cm", profile.handshakes, "Use handshakes (the default)");
    command.add_flag("--shuffle", profile.random_order, "Take the connections in random order");
    command
        .add_option("--churn", profile.churn, "Replace a connection after every so many messages")
        ->check(between(0, 1e18));
    CLI::Option* share = command
                             .add_option("--faults", profile.fault_share,
                                         "The share of messages that must be stopped")
                             ->check(between(0, 1));
    add_words<gen::Fault>(command, "--fault-kinds", profile.faults, gen::kFaultNames,
                          "(default: all that the policy would stop)")
        ->needs(share);
    command
        .add_option("--flood", profile.flooder,
                    "Let half the messages be this endpoint's REQs and new QPs")
        ->type_name("ENDPOINT");
    command.add_option("--seed", profile.seed, "The same seed gives the same traffic")
        ->capture_default_str();
}

}  // namespace

void CommandLine::add_gen() {
    CLI::App& command = add("gen", "Generate RoCEv2 traffic and check what comes back", [this] {
        CLI::App& own = *root_.get_subcommand("gen");
        if (gen_.scenario) apply_settings(own, read_scenario(*gen_.scenario));
        if (!eal_arguments_.empty()) gen_.eal.arguments = eal_arguments_;
        if (gen_.sweep && own.count("--payload") == 0)
            gen_.profile.sizes = {64, 128, 256, 512, 1024, 2048, 4096};
        return gen(gen_);
    });
    command.add_option("--scenario", gen_.scenario, "Read options from a TOML file")
        ->type_name("FILE");
    command.add_option("--policy", gen_.policy, "Let this policy's endpoints talk")
        ->type_name("FILE");
    command.add_option("--write", gen_.write, "Write a capture in place of sending")
        ->type_name("FILE");
    add_port_options(command, gen_.ports, gen_.eal);
    command.add_option("--workers", gen_.eal.workers, "Cores that send and check (default: 1)")
        ->check(between(1, 127));
    gen::Load& load = gen_.load;
    command.add_option("--count", load.messages, "Messages in all (default for a file: 1000)")
        ->check(between(0, 1e18));
    command.add_option("--rounds", load.rounds, "Rounds of the pattern, in reliable mode")
        ->check(between(1, 1e9));
    command
        .add_option("--duration", load.seconds,
                    "Seconds (default without --count: 5, or 2 a trial)")
        ->check(between(0, kLongestDuration));
    add_parsed(command, "--rate", load.rate, gen::Rate::parse,
               "a number from 1 to 1e10, or a rate such as 25Gbit or 50%",
               "Frames a second, or as in 25Gbit or 50% (default: flat out)")
        ->type_name("RATE");
    command.add_option("--burst", load.burst, "Frames sent back to back, within --rate")
        ->check(between(1, 1e9));
    command.add_flag("--send-only", gen_.send_only, "Expect nothing back");
    command.add_flag("--search", gen_.search, "Find the zero-loss rate, as in RFC 2544");
    command.add_flag("--sweep", gen_.sweep, "Search for each size of --payload in turn");
    command.add_flag("--per-qp", gen_.per_qp, "List every QP's result");
    command.add_option("--html", gen_.html, "Write a report with plots")->type_name("FILE");
    add_json_flag(command, gen_.json);
    add_etcd_options(command, gen_.etcd);
    add_profile_options(command, gen_.profile);
    add_network_options(command, gen_);
    add_reliable_options(command, gen_);
    add_peer_options(command, gen_.profile);
}

}  // namespace rocegate::app

#include <fmt/core.h>
#include <net/if.h>

#include <filesystem>

#include "admin/store.hpp"
#include "app/commands.hpp"
#include "base/error.hpp"
#include "base/html.hpp"
#include "base/json.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "drivers/kernel/own_addresses.hpp"
#include "gen/collective/ring.hpp"
#include "gen/plan/mode.hpp"
#include "gen/run/capture.hpp"
#include "gen/run/search.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

using gen::refuse_if;
using gen::Result;

namespace {

constexpr double kUsualSeconds = 5;
constexpr double kUsualTrialSeconds = 2;
constexpr double kUsualServerSeconds = 60;
constexpr std::uint64_t kUsualRingRounds = 100;

void check_gen_options(const GenOptions& options) {
    const gen::Load& load = options.load;
    const bool searches = options.search || options.sweep;
    refuse_if(options.write && !options.ports.ports.empty(),
              "--write excludes --port, and a scenario's ports too");
    refuse_if(!options.write && options.ports.ports.empty(),
              "gen needs either --write FILE or --port DEV");
    refuse_if(options.write && (load.seconds || searches),
              "--write excludes --duration, --search and --sweep");
    refuse_if(load.burst > 1 && !load.rate && !searches, "--burst needs a --rate");
    refuse_if(load.rounds && (load.messages || searches),
              "--rounds excludes --count, --search and --sweep");
    refuse_if(searches && options.profile.role == gen::Role::server,
              "--search and --sweep are for the client");
    for (const auto& output : {options.write, options.html}) {
        for (const auto& [input, name] :
             {std::pair{options.policy, "policy"}, {options.scenario, "scenario"}}) {
            std::error_code absent;
            if (output && input && std::filesystem::equivalent(*output, *input, absent))
                throw InputError("{}: that is the {}", *output, name);
        }
    }
}

gen::Profile profile_for(const GenOptions& options, const std::vector<std::string>& ports) {
    gen::Profile profile = options.profile;
    profile.interfaces.resize(std::max<std::size_t>(ports.size(), 1));
    const auto interface_of = [&](const std::string& name) -> gen::Interface& {
        if (name.empty() && ports.size() <= 1) return profile.interfaces.front();
        if (name.empty()) throw InputError("with several ports, say which is meant: PORT=VALUE");
        const auto found = std::ranges::find(ports, name);
        if (found != ports.end()) return profile.interfaces[found - ports.begin()];
        throw InputError("there is no port {}{}", quote(name),
                         suggestion(name, {ports.begin(), ports.end()}));
    };
    for (const auto& [port, address] : options.addresses)
        interface_of(port).addresses.push_back(address);
    for (const auto& [port, given] : options.next_hops) {
        interface_of(port).next_hop = given.next_hop;
        interface_of(port).next_hop_mac = given.next_hop_mac;
    }
    for (const auto& [port, vlan] : options.vlans) interface_of(port).vlan = vlan;
    for (const auto& [port, mac] : options.macs) interface_of(port).mac = mac;
    // A host remembers a connection for a while after its end, and refuses its numbers meanwhile.
    if (!profile.peers.empty())
        profile.generation = static_cast<std::uint32_t>(steady_now().time_since_epoch().count());
    return profile;
}

gen::Load load_for(const GenOptions& options, const gen::Plan& plan) {
    gen::Load load = options.load;
    const bool is_ring = plan.profile.pattern == gen::Pattern::ring;
    if (is_ring && !load.rounds && !load.messages && !load.seconds && !options.search &&
        !options.sweep)
        load.rounds = kUsualRingRounds;
    if (load.rounds) {
        const std::uint64_t steps =
            is_ring ? gen::RingCollective::steps_in_round(plan.pairs.size()) : 1;
        load.messages = *load.rounds * plan.connections * steps;
    }
    if (plan.profile.role == gen::Role::server) {
        load.seconds = load.seconds.value_or(kUsualServerSeconds);
    } else if (!load.messages && !load.seconds) {
        load.seconds = options.search || options.sweep ? kUsualTrialSeconds : kUsualSeconds;
    }
    return load;
}

/// The generator answers for its addresses with a MAC of its own, which the neighbours would learn.
void refuse_own_addresses(const gen::Plan& plan, std::size_t port, const std::string& interface,
                          const drivers::OwnAddresses& own) {
    const auto index = static_cast<int>(if_nametoindex(interface.c_str()));
    const auto* link = own.link(index);
    for (const gen::Pair& pair : plan.pairs) {
        for (const gen::Side side : {gen::kClient, gen::kServer}) {
            if (pair.ports[side] != port || !plan.answers_for(pair, side)) continue;
            const wire::Path& path = pair.paths[side];
            if (link != nullptr && link->mac == path.link.source) continue;
            const auto found = own.behind(index, path.source);
            if (!found) continue;
            throw InputError(
                "{}, and the generator would cut it off; give its hosts spare addresses, or the "
                "MAC of {} as --port-mac",
                *found, quote(interface));
        }
    }
}

Result send_on_ports(const policy::Policy* policy, const GenOptions& options) {
    const Signals signals{SIGINT, SIGTERM};
    auto specs = drivers::parse_ports(options.ports);
    std::vector<std::string> names;
    bool checks = !options.send_only;
    for (const auto& spec : specs) {
        names.push_back(spec.name);
        checks &= !spec.is_sink;
    }
    const gen::Plan plan = make_plan(policy, profile_for(options, names), names, options.load);
    std::optional<drivers::OwnAddresses> own;  // read only if a port is an interface
    for (std::size_t i = 0; i < specs.size(); ++i) {
        if (!specs[i].interface.empty())
            refuse_own_addresses(plan, i, specs[i].interface, own ? *own : own.emplace());
    }
    if (!checks && (options.search || options.sweep || plan.profile.is_reliable))
        throw InputError("{} needs ports on which frames come back",
                         plan.profile.is_reliable ? "reliable mode" : "--search");
    const std::uint32_t room = gen::room_for(plan.profile);
    specs.front().mbuf_room = std::max(specs.front().mbuf_room, room);
    const unsigned workers = options.eal.workers;
    drivers::EalOptions eal = options.eal;
    eal.workers = workers == 1 ? 0 : workers;
    eal.spins = true;
    drivers::PortOptions needs = options.ports;
    // Each worker fills a transmit ring of each port. As much again covers what it holds itself.
    const unsigned ring = std::max(needs.tx_descriptors.value_or(0), drivers::kUsualDescriptors);
    needs.own_pool = {std::uint64_t{2} * workers * ring, room};
    drivers::PortSet ports(specs, needs, eal, 2 * gen::Worker::kBurst);
    if (workers > drivers::WorkerThreads::size())
        throw InputError("the EAL arguments give too few cores for {} workers", workers);

    int shown_second = 0;
    const auto show = [&](const gen::Sample& sample) {
        if (std::exchange(shown_second, static_cast<int>(sample.seconds)) >=
            static_cast<int>(sample.seconds))
            return;
        fmt::print(stderr, "{:>4} s   sent {:7.3f} Mpps   came back {:7.3f} Mpps\n", shown_second,
                   sample.sent_per_second / 1e6, sample.received_per_second / 1e6);
    };
    const gen::Tester::Options how{workers, checks, options.per_qp, show,
                                   [&] { return signals.wait({}) > 0; }};
    const gen::Load load = load_for(options, plan);
    if (options.sweep) return sweep(ports, policy, plan, load, how);
    gen::Tester tester(ports, plan, how);
    if (plan.profile.role == gen::Role::server) fmt::print(stderr, "listening\n");
    Result result = options.search ? search(tester, load) : tester.test(load);
    if (result.trial.tally.transport.completed == load.messages) result.rounds = load.rounds;
    return result;
}

Result write_file(const policy::Policy* policy, const GenOptions& options) {
    // A write to a pipe may block for ever, so there the signals keep their usual effect.
    std::optional<Signals> signals;
    std::error_code absent;
    if (options.write != "-" && !std::filesystem::is_fifo(*options.write, absent))
        signals.emplace({SIGINT, SIGTERM});
    return write_capture(make_plan(policy, profile_for(options, {}), {}, options.load),
                         options.load, *options.write,
                         [&] { return signals && signals->wait({}) > 0; });
}

}  // namespace

int gen(const GenOptions& options) {
    check_gen_options(options);
    const auto policy =
        options.policy ? admin::load_policy(*options.policy, options.etcd) : nullptr;
    const Result result =
        options.write ? write_file(policy.get(), options) : send_on_ports(policy.get(), options);
    const bool lists_qps = options.per_qp || options.profile.pattern != gen::Pattern::pairs;
    fmt::print(options.write == "-" ? stderr : stdout, "{}",
               options.json ? to_line(to_json(result)) + "\n" : to_text(result, lists_qps));
    if (options.html) html::save(*options.html, to_html(result));
    return result.passed() ? kSuccess : kNegative;
}

}  // namespace rocegate::app

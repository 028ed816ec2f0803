// The hosts and the network between them. The engine's responder is always ready and takes packets
// only in order, so what other responders do is added around it.

#include <map>

#include "gen/rc/reliable.hpp"
#include "test/corpus/scenario.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::corpus {

using namespace std::chrono_literals;

namespace {

using Bytes = std::vector<std::uint8_t>;
using gen::Verb;

constexpr Duration kLongestDetour = 8us;
constexpr std::uint32_t kSmallLinkBytes = 1500;

gen::Plan plan_of(const Scenario& scenario) {
    Random random(scenario.seed + 2);
    gen::Profile profile;
    profile.connections = scenario.qps;
    profile.pairs = 1;
    profile.is_reliable = true;
    profile.handshakes = false;
    profile.ipv6 = scenario.ipv6;
    profile.seed = scenario.seed;
    profile.markings[gen::kData].dscp = {{"", {26}}};
    profile.markings[gen::kData].ecn = {{"", {static_cast<std::uint8_t>(gen::Ecn::ect0)}}};
    profile.verbs = random.pick(
        std::vector<std::vector<Verb>>{{Verb::send},
                                       {Verb::write},
                                       {Verb::write_imm, Verb::send},
                                       {Verb::read},
                                       {Verb::send, Verb::write, Verb::read, Verb::fetch_add}});
    if (scenario.has(Fault::no_buffers) || scenario.has(Fault::wrong_class))
        profile.verbs = {Verb::send, Verb::write};
    profile.mtu = random.chance(0.7) ? 1024 : 4096;
    profile.sizes = random.pick(std::vector<std::vector<std::uint32_t>>{
        {1000}, {4 * profile.mtu}, {64, 700, 3 * profile.mtu + 5, 8 * profile.mtu}});
    if (scenario.has(Fault::small_link)) {
        profile.verbs = {Verb::send, Verb::write};
        profile.mtu = 4096;
        profile.sizes = {64, 100, 200, 300, 600, 800, 1000, 4096, 8300};
    }
    profile.transport.window = random.pick(std::array{1U, 8U, 32U, 128U});
    profile.transport.timeout = scenario.has(Fault::short_timer)
                                    ? scenario.round_trip() * (2 + random.below(6)) / 10
                                    : random.pick(std::array<Duration, 2>{8ms, 67ms});
    profile.transport.dcqcn.is_on = false;
    return make_plan(nullptr, profile, {"wire"});
}

wire::Frame parsed(const Bytes& bytes) {
    wire::Frame frame;
    wire::parse(bytes, frame);
    return frame;
}

class Network {
public:
    explicit Network(const Scenario& scenario)
        : scenario_(scenario),
          plan_(plan_of(scenario)),
          random_(scenario.seed + 3),
          qps_(scenario.qps) {
        for (std::uint32_t flow = 0; flow < scenario.qps && scenario.begins_at_psn_0; ++flow)
            flows_[flow].first_psns.fill(0);
    }

    std::vector<Transit> run() {
        engine_.begin({.messages = (24 + random_.below(24)) * scenario_.qps}, now_);
        drain();
        for (std::uint32_t flow = 0; flow < scenario_.qps && scenario_.has(Fault::reused_psn);
             ++flow) {
            if (!ends_.sending[flow].requester.has_failed()) reuse_psn(flow);
        }
        return std::move(transits_);
    }

private:
    struct Qp {
        std::int32_t next_psn = 0;  // behind the highest sent
        std::int32_t expected = 0;  // behind the highest that the responder has taken
        std::optional<std::int32_t> refused;
        unsigned refusals = 0;
    };

    bool happens(Fault fault, double share) {
        return scenario_.has(fault) && random_.chance(share);
    }

    void drain() {
        for (bool has_sent = true; has_sent || !flight_.empty() || !engine_.is_spent();) {
            for (; !flight_.empty() && flight_.begin()->first <= now_;
                 flight_.erase(flight_.begin()))
                deliver(flight_.begin()->second);
            const std::array buffers{gen::Buffer{buffer_.data()}};
            gen::FrameDescriptor descriptor;
            has_sent = engine_.write(buffers, 1, &descriptor, now_) != 0;
            if (has_sent) send({buffer_.begin(), buffer_.begin() + descriptor.size});
            const Time tick = now_ + (has_sent ? 1us : plan_.profile.transport.timeout / 32);
            now_ = has_sent || flight_.empty() ? tick : std::min(tick, flight_.begin()->first);
        }
    }

    void send_own(std::uint32_t flow, Side sender, std::int32_t psn, wire::Packet packet) {
        packet.qpn = flows_[flow].qp_fields[sender].qpn;
        packet.psn = (flows_[flow].first_psns[kClient] + psn) & wire::kPsnMask;
        send(build(flows_.path_of(flows_[flow], sender, gen::kData), packet));
    }

    void answer(std::uint32_t flow, std::int32_t psn, std::uint8_t syndrome) {
        const wire::Aeth aeth{syndrome};
        send_own(flow, kServer, psn,
                 {.opcode = IBV_OPCODE_RC_ACKNOWLEDGE, .extension = bytes_of(aeth)});
    }

    /// The requester counts too few PSNs for a READ.
    void reuse_psn(std::uint32_t flow) {
        const std::int32_t psn = qps_[flow].next_psn;
        wire::Reth reth{};
        reth.length.set(3 * plan_.profile.mtu);
        send_own(flow, kClient, psn,
                 {.opcode = IBV_OPCODE_RC_RDMA_READ_REQUEST,
                  .ack_request = true,
                  .extension = bytes_of(reth)});
        if (random_.chance(0.5)) drain();
        send_own(flow, kClient, psn + 1 + static_cast<std::int32_t>(random_.below(2)),
                 {.ack_request = true});
        transits_.back().reuses_psn = true;
        drain();
    }

    /// Gives the frame what a host's NIC would.
    void stamp(Transit& transit) {
        const wire::Frame frame = parsed(transit.bytes);
        std::uint8_t* ip = &transit.bytes[frame.ip_offset];
        if (scenario_.has(Fault::wrong_class) && transit.flow == 0) {
            ip[0] &= frame.ipv6 ? 0xf0U : 0xffU;
            ip[1] &= frame.ipv6 ? 0x3fU : 3U;
        }
        if (!scenario_.has_ip_ids) return;
        wire::edit<wire::Ipv4>(ip).id.set(++ip_ids_[transit.sender]);
        wire::store_raw(&transit.bytes[frame.icrc() - frame.data], htole32(expected_icrc(frame)));
    }

    Transit transit_of(Bytes bytes) {
        Transit transit{std::move(bytes)};
        const wire::Frame frame = parsed(transit.bytes);
        std::tie(transit.flow, transit.sender) = flows_.owner_of(frame.qpn());
        transit.psn =
            wire::psn_distance(flows_[transit.flow].first_psns[kClient], frame.bth().psn.get());
        transit.opcode = frame.bth().opcode;
        transit.wants_ack = (frame.bth().ack_request & wire::Bth::kAckRequest) != 0;
        if (wire::is_acknowledge(transit.opcode)) transit.syndrome = *frame.extension();
        if (transit.sender == kClient && frame.operation() != wire::kCongestion) {
            std::int32_t& next = qps_[transit.flow].next_psn;
            transit.is_repeat = transit.psn < next;
            next = std::max(next, transit.psn + psns_of(frame));
        }
        return transit;
    }

    std::int32_t psns_of(const wire::Frame& request) const {
        if (request.operation() != wire::kRead) return 1;
        return static_cast<std::int32_t>(wire::psns_for(
            wire::view<wire::Reth>(request.extension()).length.get(), plan_.profile.mtu));
    }

    void send(Bytes bytes) {
        Transit transit = transit_of(std::move(bytes));
        const Side sender = transit.sender;
        if (transit.opcode == wire::kOpcodeCnp && scenario_.has(Fault::no_cnps)) return;
        stamp(transit);
        const bool is_request = sender == kClient;
        const bool has_data =
            !parsed(transit.bytes).payload().empty() && transit.opcode != wire::kOpcodeCnp;
        transit.is_policed = is_request && happens(Fault::rate_limit, 0.03);
        transit.is_lost =
            transit.is_policed ||
            (is_request ? happens(Fault::request_loss, 0.02) : happens(Fault::answer_loss, 0.04)) ||
            (scenario_.has(Fault::small_link) && transit.bytes.size() > kSmallLinkBytes);
        transit.is_damaged = is_request && happens(Fault::damage, 0.02);
        transit.is_marked = is_request && has_data &&
                            (happens(Fault::congestion, 0.1) || happens(Fault::no_cnps, 0.1));
        if (is_request && happens(Fault::pause, 0.02)) pause();

        const bool strays = (is_request || has_data) &&
                            (happens(Fault::spraying, 0.3) || happens(Fault::overtaking, 0.03));
        const Duration detour = strays ? kLongestDetour * (1 + random_.below(8)) / 8 : 0s;
        transit.passes[sender] = now_ + scenario_.to_point[sender];
        Time& last = last_crossings_[sender];
        last = std::max(transit.passes[sender] + scenario_.between, last + 100ns);
        transit.passes[other(sender)] = last + detour;
        // A receiver that takes any order is as one that sorts the packets first.
        const Duration wait = scenario_.has(Fault::spraying) ? kLongestDetour : detour;
        if (!transit.is_lost && !transit.is_damaged)
            flight_.emplace(last + wait + scenario_.to_point[other(sender)], transits_.size());
        transits_.push_back(std::move(transit));
    }

    /// The server stops priority 3 for a while.
    void pause() {
        const wire::Mac mac = flows_.path_of(flows_[0], kServer, gen::kData).link.source;
        Transit transit{{0x01, 0x80, 0xc2, 0, 0, 1, 0, 0, 0, 0, 0, 0,    0x88,
                         0x08, 1,    1,    0, 8, 0, 0, 0, 0, 0, 0, 0xff, 0xff},
                        kServer};
        std::ranges::copy(mac.bytes, transit.bytes.begin() + 6);
        transit.bytes.resize(60);
        transit.is_pause = transit.is_lost = true;  // it goes no further than its link
        transit.passes.fill(now_);
        transits_.push_back(std::move(transit));
        last_crossings_[kClient] =
            std::max(last_crossings_[kClient], now_ + scenario_.between + 300us);
    }

    /// Returns whether the server refuses the request, or ignores it.
    bool refuses(std::size_t index, const wire::Frame& frame) {
        constexpr std::int32_t kHealthyPsns = 12;
        const std::uint32_t flow = transits_[index].flow;
        const std::int32_t psn = transits_[index].psn;
        Qp& qp = qps_[flow];
        is_dead_ = is_dead_ || (scenario_.has(Fault::dead_peer) && psn > kHealthyPsns);
        transits_[index].is_ignored = is_dead_;
        if (is_dead_ || (qp.refused && psn > *qp.refused)) return true;
        if (psn != qp.expected) return false;
        if (scenario_.has(Fault::wrong_key) && flow == 0 && psn > kHealthyPsns) {
            if (!std::exchange(qp.refused, psn)) answer(flow, psn, wire::Aeth::kAccessError);
            return true;
        }
        qp.refused.reset();
        if (frame.operation() != wire::kSend || !wire::begins_message(frame.bth().opcode) ||
            qp.refusals >= 4 || !happens(Fault::no_buffers, 0.2))
            return false;
        ++qp.refusals;
        qp.refused = psn;
        answer(flow, psn,
               wire::Aeth::kRnrNak | random_.pick(std::array<std::uint8_t, 3>{1, 12, 18}));
        return true;
    }

    void deliver(std::size_t index) {
        Bytes bytes = transits_[index].bytes;
        const wire::Frame frame = parsed(bytes);
        if (transits_[index].is_marked) mark_congestion(bytes.data(), frame);
        const bool is_request = transits_[index].sender == kClient;
        if (is_request && refuses(index, frame)) return;
        const Transit transit = transits_[index];
        Qp& qp = qps_[transit.flow];
        if (is_request && transit.psn == qp.expected) qp.expected += psns_of(frame);
        engine_.receive(transit.flow, transit.sender, frame, now_);
        if (is_request && scenario_.acknowledges_every_duplicate && !transit.wants_ack &&
            transit.psn < qp.expected - 1 && plan_.profile.verbs.size() <= 2)
            answer(transit.flow, qp.expected - 1, wire::Aeth::kAck);
    }

    const Scenario& scenario_;
    gen::Plan plan_;
    Random random_;
    std::vector<Qp> qps_;
    gen::Tally tally_;
    gen::Flows flows_{plan_};
    gen::rc::Ends ends_{flows_};
    gen::rc::Reliable engine_{flows_, ends_, {100e9}, tally_};
    std::array<std::uint8_t, gen::kMostRoom> buffer_{};
    Time now_{10s};
    std::array<Time, 2> last_crossings_{};
    std::array<std::uint16_t, 2> ip_ids_{65400, 7};
    bool is_dead_ = false;
    std::multimap<Time, std::size_t> flight_;
    std::vector<Transit> transits_;
};

}  // namespace

std::vector<Transit> simulate(const Scenario& scenario) {
    return Network(scenario).run();
}

}  // namespace rocegate::corpus

#include "analysis/analyser.hpp"
#include "datapath/icrc/batch.hpp"
#include "forward/pairs.hpp"
#include "targets.hpp"
#include "wire/cut_frame.hpp"
#include "wire/discovery.hpp"
#include "wire/icrc.hpp"
#include "wire/rewrite.hpp"
#include "wire/tunnel.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::test {

namespace {

constexpr const char* kTopKeys = R"(
    other = "members"
    exception = [{protocols = ["bgp", "dhcp"], addresses = ["192.0.2.0/24", "::/0"]}]
)";

void judge(Input bytes, const wire::Frame& frame) {
    static const forward::Pairs pairs(1);
    static control::Offline gateway(
        policy::parse_policy(kTopKeys + star_policy("groups = ['233.252.0.1']"), "p"), {}, &pairs,
        1024);
    static Time now;
    const Verdict verdict = gateway.process(bytes, now += std::chrono::seconds(1)).verdict;
    if (verdict != Verdict::forward || !frame.is_roce()) return;
    require(has_good_icrc(frame) || frame.is_trimmed(),
            "a forwarded frame has a good ICRC, if any");
    require(gateway.policy().endpoint_at(frame.source(), {}) == 0 ||
                gateway.policy().endpoint_at(frame.destination(), {}) == 0,
            "a forwarded frame has the server at one end");
}

/// Red is on VLAN 100 and in VNI 5000, with the same addresses as the default network.
constexpr const char* kNetworks = R"(
    network = [{name = "red", vlans = 100, vnis = 5000, vteps = "leaf"}]
    endpoint = [{name = "leaf", addresses = ["203.0.113.1", "2001:db8:f::1"]},
                {name = "plain", addresses = ["192.0.2.0/24"]},
                {name = "red", network = "red", addresses = ["192.0.2.0/24", "2001:db8::/64"]}]
    partition = [{name = "plain", pkey = 1, full = ["plain"]},
                 {name = "red", network = "red", pkey = 2, full = ["red"], services = [4420]}]
)";

void judge_in_networks(Bytes bytes) {
    static const forward::Pairs pairs(1);
    static control::Offline gateway(policy::parse_policy(kNetworks, "p"), {}, &pairs, 1024);
    static Time now;
    const auto inner = wire::find_inner_frame(bytes);
    wire::Frame outer;
    wire::parse(bytes, outer);
    if (wire::Frame frame; inner) {
        wire::parse(std::span(bytes).first(inner.end).subspan(inner.begin), frame);
        if (frame.is_roce())
            wire::store_raw(&bytes[frame.icrc() - bytes.data()], htole32(expected_icrc(frame)));
    }
    const datapath::Result result = gateway.process(bytes, now += std::chrono::seconds(1));
    for (const auto& answer : std::exchange(gateway.controller().outbox(), {}))
        require(bool{wire::find_inner_frame(answer.bytes)} == bool{inner},
                "a REJ is wrapped as its REQ was");
    if (!result.is_permitted()) return;
    if (wire::is_tunnelled_roce(bytes)) {
        require(inner && wire::vni_before(&bytes[inner.begin]) == 5000 && outer.vlan() != 100 &&
                    gateway.policy().endpoint_at(outer.source(), {}) == 0 &&
                    result.key.partition() == 2,
                "RoCE passes only in the listed tunnel, and is judged there");
    } else if (outer.is_roce()) {
        require(result.key.partition() == (outer.vlan() == 100 ? 2 : 1),
                "the VLAN tells the network");
    }
}

void rewrite(Bytes& bytes, const wire::Frame& frame) {
    const bool was_good = has_good_icrc(frame);
    // With copies of itself, so that a long frame goes into the sums.
    static datapath::IcrcBatch batch(widest_vectors());
    static datapath::Burst burst;
    burst.size = 5;
    for (datapath::Packet& packet : burst.packets()) packet.frame = frame;
    require(batch.find_bad(burst, burst.all()).size() == (was_good ? 0 : burst.size),
            "both ICRC checks agree");
    const Bytes before = bytes;
    restamp(bytes.data(), frame, PKey(0x8010));
    mark_congestion(bytes.data(), frame);
    if (frame.is_trimmed()) {
        const auto rest = frame.extension() - bytes.data();
        require(std::equal(bytes.begin() + rest, bytes.end(), before.begin() + rest),
                "a trimmed frame has no ICRC to change");
    } else {
        require(has_good_icrc(frame) == was_good, "a rewrite leaves the ICRC right, or wrong");
    }
}

/// As the start of a frame in a capture, which may be wrapped.
void analyse(Bytes bytes) {
    static analysis::Analyser analyser(64);
    static Time now;
    const std::size_t start = put_ethernet(bytes, wire::unwrap(bytes, true));
    bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(start));
    const std::size_t kept = bytes.size();
    bytes.resize(wire::declared_size(bytes));
    const wire::Kept real = wire::restore(bytes, kept);
    wire::Frame frame;
    wire::parse(bytes, frame);
    if (!frame.is_roce() || real == wire::Kept::too_little) return;
    require(real == wire::Kept::all || has_good_icrc(frame), "a restored frame has a good ICRC");
    wire::Digest digest;
    digest.take(frame, bytes.size(), now += std::chrono::seconds(1));
    const auto message = frame.qpn() == wire::Qpn::cm ? parse_cm(frame) : std::nullopt;
    analyser.add(digest, message ? &*message : nullptr);
    require(analyser.directions().size() <= 64, "the analysis keeps to its limit");
}

}  // namespace

/// One frame, as it is and again with a right ICRC.
void fuzz_frames(Input input) {
    judge_in_networks({input.begin(), input.end()});
    analyse({input.begin(), input.end()});
    wire::parse_discovery(input);
    for (const bool mends : {false, true}) {
        Bytes bytes(input.begin(), input.end());
        wire::Frame frame;
        wire::parse(bytes, frame);
        if (mends && frame.is_roce())
            wire::store_raw(&bytes[frame.icrc() - bytes.data()], htole32(expected_icrc(frame)));
        judge(bytes, frame);
        if (!frame.is_roce()) return;
        if (const auto message = parse_cm(frame)) text_of_refusal(frame, *message);
        rewrite(bytes, frame);
    }
}

}  // namespace rocegate::test

// The commands flows and suggest.

#include <fmt/core.h>

#include "admin/store.hpp"
#include "analysis/rows.hpp"
#include "analysis/suggest.hpp"
#include "app/capture_input.hpp"
#include "app/flow_report.hpp"
#include "base/error.hpp"
#include "base/html.hpp"
#include "mgmt/connection.hpp"
#include "policy/toml_policy.hpp"
#include "wire/control_protocol.hpp"
#include "wire/icrc.hpp"
#include "wire/tunnel.hpp"

namespace rocegate::app {

namespace {

constexpr std::size_t kMostDirectionsInCapture = 1U << 22U;

/// Finds the RoCE in a frame as `run` would, which looks into the VNIs that the policy lists.
bool find_roce(std::span<const std::uint8_t> bytes, const policy::Policy* policy,
               wire::Frame& frame) {
    if (wire::parse(bytes, frame) == Verdict::forward && frame.is_roce()) return true;
    const wire::InnerSpan inner =
        policy != nullptr ? wire::find_inner_frame(bytes) : wire::InnerSpan{};
    if (!inner || policy->networks().of_vni(wire::vni_before(&bytes[inner.begin])) == nullptr)
        return false;
    wire::parse(bytes.first(inner.end).subspan(inner.begin), frame);
    wire::place_inside(frame, inner.begin);
    return frame.is_roce();
}

/// Notes a frame that is not RoCE, if a partition could let it pass.
void note_other(std::span<const std::uint8_t> bytes, std::uint32_t vni,
                analysis::OtherTalks& others) {
    wire::Frame frame;
    if (wire::parse(bytes, frame) != Verdict::forward || frame.kind != wire::Frame::Kind::ip ||
        frame.ethernet().destination.is_multicast() || is_link_control(frame, bytes.size()) ||
        others.size() == kMostDirectionsInCapture)
        return;
    for (const wire::IpAddress& each : {frame.source(), frame.destination()}) {
        if (each.is_multicast() || (each.is_v4() ? each.v4() == 0 : each.is_unspecified())) return;
    }
    auto& macs = others[{frame.source(), frame.destination(),
                         vni != 0 ? wire::Digest::kVni | vni : frame.vlan()}];
    const wire::Mac& mac = frame.ethernet().source;
    if (macs.size() <= analysis::Talk::kMostMacs && std::ranges::count(macs, mac) == 0)
        macs.push_back(mac);
}

void analyse(CaptureInput& input, const policy::Policy* policy, analysis::Analyser& analyser,
             analysis::OtherTalks* others = nullptr) {
    using wire::Digest;
    while (const auto item = input.next()) {
        wire::Frame frame;
        if (item->is_unread) continue;
        if (!find_roce(item->bytes, policy, frame)) {
            if (wire::is_tunnelled_roce(item->bytes)) {
                input.note_tunnel();
            } else if (others != nullptr) {
                note_other(item->bytes, item->vni, *others);
            }
            continue;
        }
        Digest digest;
        digest.take(frame, item->bytes.size(), item->record.time);
        if (item->vni != 0) digest.scope = Digest::kVni | item->vni;
        if (item->kept == wire::Kept::all && !has_good_icrc(frame))
            digest.flags |= Digest::kHasBadIcrc;
        if (item->kept == wire::Kept::bth) digest.flags |= Digest::kLacksExtension;
        if (!item->has_link_header) digest.flags |= Digest::kLacksLink;
        const auto message = frame.qpn() == wire::Qpn::cm ? parse_cm(frame) : std::nullopt;
        analyser.add(digest, message ? &*message : nullptr);
    }
}

void conclude(FlowReport& report, const Json& summary, const FlowsOptions& options) {
    if (summary.at("missed") != 0)
        fmt::print(stderr, "warning: {} frames were not analysed, for want of time or of room\n",
                   summary["missed"].get<std::uint64_t>());
    report.finish(summary);
    report.print();
    if (options.html) html::save(*options.html, to_html(report));
}

}  // namespace

int flows(const FlowsOptions& options) {
    FlowReport report(options);
    if (options.control) {
        const Json summary =
            mgmt::Connection::to(*options.control)
                .call({{"command", "flows"}}, [&](const Json& row) { report.add(row); });
        conclude(report, summary, options);
        return kSuccess;
    }
    if (!options.policy && (options.endpoint || options.partition || options.by == "partition"))
        throw InputError("endpoints and partitions come from a policy; give --policy");
    if (options.html) refuse_overwriting("--html", *options.html, options.capture, options.policy);
    const auto policy =
        options.policy ? admin::load_policy(*options.policy, options.etcd) : nullptr;
    CaptureInput input(options.capture, true);
    analysis::Analyser analyser(kMostDirectionsInCapture);
    std::exception_ptr damage;
    try {
        analyse(input, policy.get(), analyser);
    } catch (const InputError&) {
        damage = std::current_exception();  // the frames before it are still reported
    }
    input.finish();
    analysis::Snapshot snapshot(analyser);
    snapshot.visit_rows(policy.get(), [&](const Json& row) { report.add(row); });
    Json summary = snapshot.summary();
    summary["notes"] = input.notes();
    summary["unread"] = input.unread();
    conclude(report, summary, options);
    if (damage) std::rethrow_exception(damage);
    return kSuccess;
}

int suggest(const FlowsOptions& options) {
    if (options.control) {
        const Json result = mgmt::Connection::to(*options.control).call({{"command", "suggest"}});
        show("{}", result.at("policy").get<std::string>());
        return kSuccess;
    }
    CaptureInput input(options.capture, true);
    analysis::Analyser analyser(kMostDirectionsInCapture);
    analysis::OtherTalks others;
    analyse(input, nullptr, analyser, &others);
    input.finish();
    fmt::print("{}",
               analysis::suggest_policy(analyser.talks(), analyser.has_link_headers(), others));
    return kSuccess;
}

}  // namespace rocegate::app

// The commands flows and suggest.

#include <fmt/core.h>

#include "admin/store.hpp"
#include "analysis/rows.hpp"
#include "analysis/suggest.hpp"
#include "app/capture_input.hpp"
#include "app/flow_report.hpp"
#include "base/error.hpp"
#include "base/html.hpp"
#include "base/read_ahead.hpp"
#include "mgmt/connection.hpp"
#include "policy/toml_policy.hpp"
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

void note_other(const CaptureInput::Item& item, analysis::OtherTraffic& others) {
    auto flow = wire::other_flow_of(item.bytes);
    if (!flow) return;
    if (item.vni != 0) flow->scope = wire::Digest::kVni | item.vni;
    others.add(*flow);
}

/// Numbers the files, and the interfaces in them.
class Sources {
public:
    std::uint32_t number_of(const std::string& path, std::uint32_t interface) {
        if (latest_ == numbers_.end() || latest_->first.second != interface ||
            latest_->first.first != path)
            latest_ = numbers_.try_emplace({path, interface}, numbers_.size()).first;
        return latest_->second;
    }

    std::vector<std::string> names() const {
        std::vector<std::string> names(numbers_.size());
        for (const auto& [key, number] : numbers_) {
            const auto& [path, interface] = key;
            const bool has_several = interface > 0 || numbers_.contains({path, 1});
            names[number] = has_several ? fmt::format("interface {} of {}", interface, path) : path;
        }
        return names;
    }

private:
    std::map<std::pair<std::string, std::uint32_t>, std::uint32_t> numbers_;
    decltype(numbers_)::iterator latest_ = numbers_.end();
};

wire::Digest digest_of(const CaptureInput::Item& item, const wire::Frame& frame) {
    using wire::Digest;
    Digest digest;
    digest.take(frame, item.bytes.size(), item.record->time);
    // Of one frame, "tcpdump -i any" has copies with its VLAN tag and without.
    if (!item.has_link_header && !frame.is_tunnelled()) digest.scope = 0;
    if (item.vni != 0) digest.scope = Digest::kVni | item.vni;
    if (item.outer_class) digest.put_in_tunnel(*item.outer_class);
    if (item.kept == wire::Kept::all && !has_good_icrc(frame)) digest.flags |= Digest::kHasBadIcrc;
    if (item.kept != wire::Kept::all) digest.flags |= Digest::kLacksPayload;
    if (item.kept == wire::Kept::bth) digest.flags |= Digest::kLacksExtension;
    if (!item.has_link_header) digest.flags |= Digest::kLacksLink;
    return digest;
}

/// What the analysis needs of some frames that follow each other.
struct Batch {
    struct Entry {
        wire::Digest digest;
        std::uint32_t source = 0;
        bool has_message = false;
    };

    std::vector<Entry> entries;
    std::vector<wire::CmMessage> messages;
};

/// Returns false at the end of the input.
bool read_batch(CaptureInput& input, const policy::Policy* policy, analysis::OtherTraffic* others,
                Sources* sources, Batch& batch) {
    constexpr std::size_t kFramesInBatch = 1024;
    batch.entries.clear();
    batch.messages.clear();
    while (batch.entries.size() < kFramesInBatch) {
        const auto* item = input.next();
        if (item == nullptr) return false;
        wire::Frame frame;
        if (item->is_unread) continue;
        if (!find_roce(item->bytes, policy, frame)) {
            if (const auto pause = wire::Digest::of_pause(item->bytes, item->record->time))
                batch.entries.push_back({*pause});
            if (wire::is_tunnelled_roce(item->bytes)) input.note_tunnel();
            if (others != nullptr) note_other(*item, *others);
            continue;
        }
        wire::Digest digest = digest_of(*item, frame);
        if (input.take_break()) digest.flags |= wire::Digest::kFollowsMiss;
        const auto message = frame.qpn() == wire::Qpn::cm ? parse_cm(frame) : std::nullopt;
        if (message) batch.messages.push_back(*message);
        batch.entries.push_back(
            {digest,
             sources != nullptr ? sources->number_of(input.path(), item->record->interface) : 0,
             message.has_value()});
    }
    return true;
}

/// Reading takes about as long as the analysis, so the two have a thread each.
template <typename Analysis>
void analyse(CaptureInput& input, const policy::Policy* policy, Analysis& analyser,
             analysis::OtherTraffic* others = nullptr, Sources* sources = nullptr) {
    read_ahead<Batch>(
        [&](Batch& batch) { return read_batch(input, policy, others, sources, batch); },
        [&](const Batch& batch) {
            const wire::CmMessage* message = batch.messages.data();
            for (const Batch::Entry& each : batch.entries)
                analyser.add(each.digest, each.has_message ? message++ : nullptr, each.source);
        });
}

void conclude(FlowReport& report, Json summary, const FlowsOptions& options) {
    if (summary.at("missed") != 0)
        fmt::print(stderr, "warning: {} frames were not analysed, for want of time or of room\n",
                   summary["missed"].get<std::uint64_t>());
    if (const auto forgotten = summary.value("forgotten_directions", std::uint64_t{0})) {
        const std::string note =
            fmt::format("Directions that were forgotten for want of room{}: {}",
                        options.control ? ", which --max-flows sets" : "", forgotten);
        if (options.json) fmt::print(stderr, "warning: {}\n", note);
        summary["notes"].push_back(note);
    }
    report.finish(std::move(summary));
    report.print();
    if (options.html) html::save(*options.html, to_html(report));
}

/// The policy usually goes to a file, where a comment is easily missed.
void print_suggestion(const std::string& policy) {
    show("{}", policy);
    for (const char* line : {"other = \"forward\"", "tunnelled_roce = \"other\""}) {
        if (policy.find(fmt::format("\n{}", line)) == std::string::npos) continue;
        fmt::print(stderr,
                   "warning: this traffic needs {}, which lets such frames pass between all "
                   "tenants; the comment above that line says why\n",
                   line);
    }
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
    analysis::Points points(kMostDirectionsInCapture);
    Sources sources;
    analyse(input, policy.get(), points, nullptr, &sources);
    input.finish();
    analysis::Snapshot snapshot(points, sources.names());
    snapshot.visit_rows(policy.get(), [&](const Json& row) { report.add(row); });
    Json summary = snapshot.summary();
    summary["notes"] = input.notes();
    summary["unread"] = input.unread();
    conclude(report, summary, options);
    input.throw_if_damaged();
    return kSuccess;
}

int suggest(const FlowsOptions& options) {
    if (options.control) {
        const Json result = mgmt::Connection::to(*options.control).call({{"command", "suggest"}});
        print_suggestion(result.at("policy"));
        return kSuccess;
    }
    CaptureInput input(options.capture, true);
    analysis::Analyser analyser(kMostDirectionsInCapture);
    analysis::OtherTraffic others;
    analyse(input, nullptr, analyser, &others);
    input.finish();
    const analysis::Coverage coverage{analyser.has_link_headers(),
                                      input.unread() + analyser.untracked()};
    if (!analyser.conversations().empty() || !input.is_damaged())
        print_suggestion(analysis::suggest_policy(analyser.conversations(), others, coverage));
    input.throw_if_damaged();
    return kSuccess;
}

}  // namespace rocegate::app

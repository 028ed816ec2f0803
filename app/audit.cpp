#include <fmt/core.h>

#include "admin/store.hpp"
#include "app/audit_report.hpp"
#include "app/capture_input.hpp"
#include "base/error.hpp"
#include "conntrack/guards.hpp"
#include "drivers/capture/writer.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

namespace {

std::optional<drivers::CaptureWriter> open_dropped(const AuditOptions& options) {
    if (!options.dropped) return std::nullopt;
    refuse_overwriting("--dropped", *options.dropped, options.capture, options.policy);
    if (*options.dropped == "-")
        throw InputError("--dropped needs a file; standard output has the report");
    return drivers::CaptureWriter(*options.dropped, drivers::CaptureWriter::Format::pcapng);
}

Finding decide_on(const CaptureInput::Item& item, CaptureInput& input, control::Offline& gateway) {
    Finding finding{.number = input.number(),
                    .size = item.bytes.size(),
                    .kept = item.kept,
                    .is_mirrored = item.is_mirrored,
                    .is_unread = item.is_unread,
                    .vni = item.vni};
    if (item.is_unread) return finding;
    if (!item.has_link_header) gateway.ignore_link_bindings();
    const policy::Policy& policy = gateway.policy();
    const std::uint64_t tunnelled_before = gateway.counters().tunnelled_roce.get();
    const datapath::Result result = gateway.process(item.bytes, item.record->time);
    finding.frame = gateway.packet().frame;
    finding.verdict = result.verdict;
    if (result.verdict == Verdict::cm_invalid) {
        finding.guid_fault =
            conntrack::why_guid_is_refused(policy, finding.frame, gateway.packet().network());
    }
    finding.partition = policy.partition(result.key.partition());
    if (!policy.networks().empty())
        finding.network = policy.networks().name_of(gateway.packet().network());
    finding.is_tunnelled_roce = gateway.counters().tunnelled_roce.get() != tunnelled_before;
    if (finding.is_tunnelled_roce) input.note_tunnel();
    return finding;
}

}  // namespace

int audit(const AuditOptions& options) {
    const auto policy =
        options.policy ? admin::load_policy(*options.policy, options.etcd) : policy::open_policy();
    CaptureInput input(options.capture, false);
    auto dropped = open_dropped(options);
    AuditReport report;
    control::Offline gateway(policy, {.assumes_handshakes = options.assumes_handshakes});
    gateway.controller().tables().log.set_listener([&](const conntrack::Change& change) {
        if (change.kind == conntrack::Change::Kind::moved)
            report.add(change.connection, change.before);
    });

    int status = kSuccess;
    while (const auto* item = input.next()) {
        Finding finding = decide_on(*item, input, gateway);
        if (options.capture.files.size() > 1) finding.file = input.path();
        report.add(finding);
        if (options.json) fmt::print("{}\n", to_line(finding.to_json()));
        if (finding.verdict == Verdict::forward) continue;
        status = kNegative;
        const auto& record = *item->record;
        if (dropped) dropped->write(record.bytes, record.wire_size, record.time, finding.comment());
    }
    input.finish();
    if (const auto hint = report.why_qps_are_unknown()) input.warn(*hint);
    if (!options.json) report.print(gateway, input.notes());
    if (dropped) dropped->flush();
    input.throw_if_damaged();
    return status;
}

}  // namespace rocegate::app

#include "control/table_commands.hpp"

namespace rocegate::control {

policy::Access pin_qp(Controller& controller, const flow::Key& key,
                      const policy::Partition* partition) {
    const policy::Policy& policy = controller.rules().policy();
    const policy::EndpointId sender = policy.endpoint_at(key.source, key.network);
    const policy::EndpointId receiver = policy.endpoint_at(key.destination, key.network);
    if (sender == policy::kNoEndpoint) return {Verdict::unknown_source};
    if (receiver == policy::kNoEndpoint) return {Verdict::unknown_destination};
    const policy::Access access =
        partition != nullptr
            ? access_through(policy, *partition, sender, receiver, wire::kDefaultPKey)
            : choose_partition(policy, sender, receiver, wire::kDefaultPKey);
    if (!access) return access;
    const conntrack::NewFlow pinned{
        key,
        flow::Kind::pinned,
        {controller.rules().identities().of(sender), access.partition->number}};
    const Verdict verdict = controller.conntrack().handle(pinned).verdict;
    return verdict == Verdict::forward ? access : policy::Access{verdict};
}

void remove_qp(Controller& controller, flow::Slot slot) {
    controller.confirmations().hold_teardowns();
    controller.conntrack().handle(conntrack::RemoveFlow{slot});
}

std::future<Confirmations::Outcome> confirm_changes(Controller& controller) {
    const auto outcome = std::make_shared<std::promise<Confirmations::Outcome>>();
    conntrack::Tables& tables = controller.tables();
    tables.log.skip();
    controller.confirmations().await(tables.log.sequence(), tables.now,
                                     [outcome](auto value) { outcome->set_value(value); });
    return outcome->get_future();
}

bool forget_port(Controller& controller, PortIndex port, conntrack::ConnectionId& next) {
    constexpr conntrack::ConnectionId kSlice = 16384;
    conntrack::ConnectionTable& connections = controller.tables().connections;
    for (const auto end = std::min(next + kSlice, connections.end_id()); next < end; ++next) {
        if (connections[next].state == cm::State::free || connections[next].port != port) continue;
        connections[next].port = kAbsentPort;
        controller.tables().log.touch(conntrack::record_of_connection(next));
    }
    for (conntrack::OutgoingFrame& frame : controller.outbox()) {
        if (frame.port == port) frame.port = kAbsentPort;
    }
    return next >= connections.end_id();
}

}  // namespace rocegate::control

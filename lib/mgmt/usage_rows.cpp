#include "mgmt/usage_rows.hpp"

namespace rocegate::mgmt {

Json list_usage(runtime::Gateway& gateway, Connection& client) {
    const auto name_or_null = [](const std::string& name) {
        return name.empty() ? Json() : Json(name);
    };
    const std::vector<runtime::UsageRow> rows = gateway.ledger().rows(steady_now());
    for (const runtime::UsageRow& row : rows) {
        client.write({{"item",
                       {{"endpoint", name_or_null(row.endpoint)},
                        {"tenant", row.tenant.is_part ? Json(row.tenant.name) : Json()},
                        {"partition", name_or_null(row.partition)},
                        {"sent_bytes", row.traffic.sent},
                        {"received_bytes", row.traffic.received},
                        {"current", row.is_current}}}});
    }
    return {{"count", rows.size()}};
}

}  // namespace rocegate::mgmt

sources = files(
    'account_plan.cpp',
    'default_state.cpp',
    'flow_watch.cpp',
    'forwarding.cpp',
    'gateway.cpp',
    'ledger.cpp',
    'ledger_reports.cpp',
    'link_watch.cpp',
    'past_usage.cpp',
    'port_changes.cpp',
    'port_slot.cpp',
    'port_table.cpp',
    'queue_plan.cpp',
    'status.cpp',
)
deps = [analysis, control, persist, forward, fleet, ha, json, version]
runtime = declare_dependency(
    link_with: [
        static_library('runtime', sources, dependencies: deps, override_options: cold),
        static_library('worker', 'worker.cpp', dependencies: deps),
    ],
    dependencies: deps,
)

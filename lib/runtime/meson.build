sources = files(
    'default_state.cpp',
    'flow_watch.cpp',
    'forwarding.cpp',
    'gateway.cpp',
    'link_watch.cpp',
    'port_changes.cpp',
    'port_slot.cpp',
    'port_table.cpp',
    'queue_plan.cpp',
    'status.cpp',
)
deps = [analysis, control, persist, forward, fleet, ha, json]
runtime = declare_dependency(
    link_with: [
        static_library('runtime', sources, dependencies: deps, override_options: cold),
        static_library('worker', 'worker.cpp', dependencies: deps),
    ],
    dependencies: deps,
)

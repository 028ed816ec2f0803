sources = files(
    'audit_log.cpp',
    'commands.cpp',
    'connection.cpp',
    'describe.cpp',
    'event_log.cpp',
    'explanation.cpp',
    'filter.cpp',
    'flow_analysis.cpp',
    'forwarding_tables.cpp',
    'health.cpp',
    'http_server.cpp',
    'log.cpp',
    'metrics.cpp',
    'policy_file.cpp',
    'policy_report.cpp',
    'request.cpp',
    'saved_ports.cpp',
    'saved_twins.cpp',
    'server.cpp',
    'telemetry.cpp',
    'usage_rows.cpp',
)
deps = [runtime, microhttpd, prometheus, zlib]
mgmt = declare_dependency(
    link_with: static_library('mgmt', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

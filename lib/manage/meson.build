sources = files(
    'commands.cpp',
    'connection.cpp',
    'describe.cpp',
    'health.cpp',
    'journal.cpp',
    'metrics.cpp',
    'server.cpp',
    'telemetry.cpp',
)
deps = [group, prometheus]
manage = declare_dependency(
    link_with: static_library('manage', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

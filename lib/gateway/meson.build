sources = files(
    'control_core.cpp',
    'drop_sampler.cpp',
    'gateway.cpp',
    'lane.cpp',
    'link_watch.cpp',
    'status.cpp',
    'worker.cpp',
)
deps = [control, drivers, json]
gateway = declare_dependency(
    link_with: static_library('gateway', sources, dependencies: deps),
    dependencies: deps,
)

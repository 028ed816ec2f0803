# What the workers run for each frame.
stage_sources = files(
    'bridge/stage.cpp',
    'pairs.cpp',
    'route/input.cpp',
    'route/next_hop.cpp',
    'route/stage.cpp',
    'tap.cpp',
)
sources = files(
    'bridge/bridge.cpp',
    'bridge/fdb.cpp',
    'bridge/vlans.cpp',
    'route/error_output.cpp',
    'route/explain.cpp',
    'route/fib.cpp',
    'route/follower.cpp',
    'route/hold.cpp',
    'route/icmp_error.cpp',
    'route/kernel_path.cpp',
    'route/local_delivery.cpp',
    'route/local_input.cpp',
    'route/lookup.cpp',
    'route/neighbour_queue.cpp',
    'route/resolver.cpp',
    'route/rib.cpp',
    'route/router.cpp',
    'route/sender.cpp',
    'route/tables.cpp',
)
deps = [datapath, drivers]
stages = static_library('forward_stages', stage_sources, dependencies: deps)
forward = declare_dependency(
    link_with: static_library('forward', sources,
        objects: stages.extract_all_objects(recursive: false),
        dependencies: deps,
        override_options: cold,
    ),
    dependencies: deps,
)

sources = files(
    'bundle.cpp',
    'cache.cpp',
    'cache_writer.cpp',
    'confirmation.cpp',
    'directory_registry.cpp',
    'etcd.cpp',
    'follower.cpp',
    'location.cpp',
    'mirror.cpp',
    'registry.cpp',
    'survey.cpp',
)
deps = [policy, curl, json, spdlog, threads, zstd]
fleet = declare_dependency(
    link_with: static_library('fleet', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

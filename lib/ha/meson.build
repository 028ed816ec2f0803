sources = files(
    'announcement.cpp',
    'channel.cpp',
    'election.cpp',
    'key.cpp',
    'sieve.cpp',
    'stations.cpp',
)
deps = [state, sodium]
ha = declare_dependency(
    link_with: static_library('ha', sources, dependencies: deps),
    dependencies: deps,
)

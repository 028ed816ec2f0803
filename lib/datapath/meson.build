sources = files(
    'channel.cpp',
    'judge.cpp',
    'pipeline.cpp',
    'ruleset.cpp',
    'worker.cpp',
)
deps = [policy, qp]
datapath = declare_dependency(
    link_with: static_library('datapath', sources, dependencies: deps),
    dependencies: deps,
)

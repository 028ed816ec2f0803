sources = files(
    'handoff.cpp',
    'judge.cpp',
    'pipeline.cpp',
    'ring.cpp',
    'ruleset.cpp',
)
deps = [policy, qp]
datapath = declare_dependency(
    link_with: static_library('datapath', sources, dependencies: deps),
    dependencies: deps,
)

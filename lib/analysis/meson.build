sources = files(
    'analyser.cpp',
    'direction.cpp',
    'draft.cpp',
    'findings.cpp',
    'other_traffic.cpp',
    'rows.cpp',
    'sequence.cpp',
    'suggest.cpp',
)
deps = [policy, json]
analysis = declare_dependency(
    link_with: static_library('analysis', sources, dependencies: deps),
    dependencies: deps,
)

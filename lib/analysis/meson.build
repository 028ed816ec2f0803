sources = files(
    'analyser.cpp',
    'choose_point.cpp',
    'copy_filter.cpp',
    'direction.cpp',
    'draft.cpp',
    'findings.cpp',
    'loss_findings.cpp',
    'other_traffic.cpp',
    'overlap.cpp',
    'pairing.cpp',
    'points.cpp',
    'recovery.cpp',
    'repeats.cpp',
    'rows.cpp',
    'sequence.cpp',
    'shares.cpp',
    'suggest.cpp',
    'timeouts.cpp',
)
deps = [policy, json]
analysis = declare_dependency(
    link_with: static_library('analysis', sources, dependencies: deps),
    dependencies: deps,
)

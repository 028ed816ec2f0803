sources = files(
    'checker.cpp',
    'flows.cpp',
    'handshakes.cpp',
    'messages.cpp',
    'pairs.cpp',
    'source.cpp',
    'stencil.cpp',
)
deps = [policy]
traffic = declare_dependency(
    link_with: static_library('traffic', sources, dependencies: deps),
    dependencies: deps,
)

sources = files(
    'arguments.cpp',
    'bit_rate.cpp',
    'html.cpp',
    'pages.cpp',
    'printable.cpp',
    'text.cpp',
)
deps = [declare_dependency(include_directories: '..'), fmt]
base = declare_dependency(
    link_with: static_library('base', sources, dependencies: deps),
    dependencies: deps,
)

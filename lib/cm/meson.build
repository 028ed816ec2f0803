sources = files(
    'connection.cpp',
    'directory.cpp',
    'tracker.cpp',
)
deps = [wire, absl]
cm = declare_dependency(
    link_with: static_library('cm', sources, dependencies: deps),
    dependencies: deps,
)

sources = files(
    'record.cpp',
    'store.cpp',
)
deps = [cm]
state = declare_dependency(
    link_with: static_library('state', sources, dependencies: deps),
    dependencies: deps,
)

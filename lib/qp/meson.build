sources = files(
    'index.cpp',
    'rcu.cpp',
    'table.cpp',
)
deps = [wire, absl, dpdk]
qp = declare_dependency(
    link_with: static_library('qp', sources, dependencies: deps),
    dependencies: deps,
)

sources = files(
    'rcu.cpp',
    'table.cpp',
)
deps = [wire, dpdk]
qp = declare_dependency(
    link_with: static_library('qp', sources, dependencies: deps),
    dependencies: deps,
)

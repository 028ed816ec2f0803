sources = files(
    'accounts.cpp',
    'ageing.cpp',
    'answers.cpp',
    'controller.cpp',
    'ledger.cpp',
    'offline.cpp',
)
deps = [cm, datapath]
control = declare_dependency(
    link_with: static_library('control', sources, dependencies: deps),
    dependencies: deps,
)

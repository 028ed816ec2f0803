sources = files(
    'accounts.cpp',
    'ageing.cpp',
    'answers.cpp',
    'controller.cpp',
    'ledger.cpp',
    'memos.cpp',
    'mirror.cpp',
    'offline.cpp',
)
deps = [state, datapath]
control = declare_dependency(
    link_with: static_library('control', sources, dependencies: deps),
    dependencies: deps,
)

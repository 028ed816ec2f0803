sources = files(
    'confirmations.cpp',
    'control_thread.cpp',
    'controller.cpp',
    'offline.cpp',
    'policy_reload.cpp',
    'punt_handler.cpp',
    'remote_punts.cpp',
    'slow_path.cpp',
    'table_commands.cpp',
)
deps = [conntrack, threads]
control = declare_dependency(
    link_with: static_library('control', sources, dependencies: deps),
    dependencies: deps,
)

sources = files(
    'store.cpp',
)
deps = [conntrack]
if parts == 'all'
    sources += files('group_files.cpp', 'port_files.cpp', 'saver.cpp')
    deps += [control, json, spdlog]
endif
persist = declare_dependency(
    link_with: static_library('persist', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

sources = files('record.cpp')
deps = [cm, absl]
if parts == 'all'
    sources += files(
        'ageing.cpp',
        'change_log.cpp',
        'connection_table.cpp',
        'conntrack.cpp',
        'directory.cpp',
        'eviction.cpp',
        'guards.cpp',
        'handover.cpp',
        'handshake.cpp',
        'idle_index.cpp',
        'merge.cpp',
        'orphans.cpp',
        'quota_usage.cpp',
        'reload.cpp',
        'replica.cpp',
        'snapshot.cpp',
        'tables.cpp',
        'teardown.cpp',
        'teardown_queue.cpp',
        'tombstones.cpp',
    )
    deps += datapath
endif
conntrack = declare_dependency(
    link_with: static_library('conntrack', sources, dependencies: deps),
    dependencies: deps,
)

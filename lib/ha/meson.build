sources = files(
    'announcement.cpp',
    'coordinator.cpp',
    'election.cpp',
    'heartbeat.cpp',
    'heartbeat_filter.cpp',
    'key.cpp',
    'key_file.cpp',
    'mac_table.cpp',
)
deps = [conntrack, sodium]
if parts == 'all'
    sources += files(
        'credentials.cpp',
        'group.cpp',
        'io/channel.cpp',
        'io/peers.cpp',
        'io/record_store.cpp',
        'io/sockets.cpp',
        'io/transport.cpp',
        'mac_announcer.cpp',
        'member.cpp',
        'node.cpp',
        'node_driver.cpp',
        'problems.cpp',
        'segment_guard.cpp',
        'sync/client.cpp',
        'sync/dreq_router.cpp',
        'sync/messages.cpp',
        'sync/server.cpp',
        'worker_agent.cpp',
    )
    deps += [control, fleet, openssl, spdlog]
endif
ha = declare_dependency(
    link_with: static_library('ha', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

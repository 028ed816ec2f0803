sources = files(
    'audit.cpp',
    'audit_report.cpp',
    'capture_input.cpp',
    'change_report.cpp',
    'check.cpp',
    'cli/command_line.cpp',
    'cli/fleet_options.cpp',
    'cli/gen_options.cpp',
    'cli/offline_options.cpp',
    'cli/remote_options.cpp',
    'cli/run_options.cpp',
    'cli/shared_options.cpp',
    'config_file.cpp',
    'doctor.cpp',
    'explain.cpp',
    'fleet.cpp',
    'flow_html.cpp',
    'flow_report.cpp',
    'flows.cpp',
    'gen.cpp',
    'history.cpp',
    'main.cpp',
    'member.cpp',
    'remote.cpp',
    'rows.cpp',
    'run.cpp',
    'signal_watch.cpp',
    'streams.cpp',
    'summary.cpp',
    'tenant.cpp',
    'top.cpp',
)
# Only the ThreadSanitizer build links it, but any build describes it to the linter.
tsan_hooks = static_library('tsan_hooks', files('../test/tsan/heap.cpp', '../test/tsan/mempool.cpp'),
    dependencies: dpdk,
    build_by_default: false,
)
rocegate = executable('rocegate', sources,
    link_whole: get_option('b_sanitize') == 'thread' ? tsan_hooks : [],
    dependencies: [admin, mgmt, gen, cli11, ncurses, systemd],
    override_options: cold,
    install: true,
)

# The unit tests use these too, since they need no RDMA device.
probe_stanza_sources = files('probe/link.cpp', 'probe/stanza_text.cpp')
probe = executable('rocegate-probe',
    files('probe/main.cpp', 'probe/reach.cpp', 'probe/stanza.cpp') + probe_stanza_sources,
    dependencies: [verbs, version, cli11],
    install: true,
)

subdir('cni')

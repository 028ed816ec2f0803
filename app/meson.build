sources = files(
    'audit.cpp',
    'audit_report.cpp',
    'check.cpp',
    'config_file.cpp',
    'explain.cpp',
    'gen.cpp',
    'main.cpp',
    'options.cpp',
    'remote.cpp',
    'rows.cpp',
    'run.cpp',
    'summary.cpp',
    'top.cpp',
)
rocegate = executable('rocegate', sources, dependencies: [manage, tester, cli11, ncurses], install: true)

executable('rocegate-probe',
    files('probe/main.cpp', 'probe/reach.cpp', 'probe/stanza.cpp'),
    dependencies: [verbs, cli11],
    install: true,
)

sources = files(
    'attachment.cpp',
    'config.cpp',
    'gateway.cpp',
    'ipam.cpp',
    'main.cpp',
    'operations.cpp',
    'parameters.cpp',
    'record.cpp',
    'subprocess.cpp',
    'veth.cpp',
)
# A runtime looks for a file that is named as the configuration's "type".
executable('rocegate-cni', sources,
    dependencies: [netlink, version, json, sodium],
    cpp_args: '-DROCEGATE_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
    override_options: cold,
    install: true,
    install_dir: 'lib/cni',
)

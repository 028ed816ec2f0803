install_data('alerts.yml', 'grafana-dashboard.json', 'policy.toml', 'rocegate.toml',
    'Containerfile', 'incast.toml', 'incast-scenario.toml', 'lab.toml', 'scenario.toml',
    install_dir: get_option('datadir') / 'doc/rocegate/examples')
install_data('completion.bash', 'completion.bash', rename: ['rocegate', 'rocegate-probe'],
    install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('rocegate.logrotate', rename: 'rocegate',
    install_dir: get_option('sysconfdir') / 'logrotate.d')
install_data('rocegate.sysusers', rename: 'rocegate.conf', install_dir: 'lib/sysusers.d')
# Debian 12 has the files of systemd and udev in /lib.
system_files = get_option('prefix') == '/usr' ? '/lib' : 'lib'
install_data('rocegate.rules', rename: '60-rocegate.rules',
    install_dir: system_files / 'udev/rules.d')
configure_file(input: 'rocegate.service.in', output: 'rocegate.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: system_files / 'systemd/system')
install_subdir('tenants', install_dir: get_option('datadir') / 'doc/rocegate/examples')
install_subdir('cni', install_dir: get_option('datadir') / 'doc/rocegate/examples')
install_data('slurm/slurm.conf', install_dir: get_option('datadir') / 'doc/rocegate/examples/slurm')
install_data('slurm/prolog', 'slurm/epilog', 'slurm/common.bash',
    install_dir: get_option('datadir') / 'rocegate/slurm')

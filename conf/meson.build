install_data('alerts.yml', 'grafana-dashboard.json', 'policy.toml', 'rocegate.toml',
    install_dir: get_option('datadir') / 'doc/rocegate/examples')
install_data('completion.bash', rename: 'rocegate',
    install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('rocegate.sysusers', rename: 'rocegate.conf', install_dir: 'lib/sysusers.d')
configure_file(input: 'rocegate.service.in', output: 'rocegate.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: get_option('prefix') == '/usr' ? '/lib/systemd/system' : 'lib/systemd/system')

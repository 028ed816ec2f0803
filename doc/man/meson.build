# The text comes from the manual and from --help, so that it stands in one place.
if find_program('lowdown', required: false).found()
    from_markdown = find_program('from-markdown')
    foreach page, about : {
        'rocegate-policy.5': ['../policy.md', 'which RoCEv2 hosts may talk to each other'],
        'rocegate-config.5': ['../configuration.md', 'the options of a gateway, as a file'],
        'rocegate-cni.8': ['rocegate-cni.md', 'plug a container into a RoCEv2 gateway'],
    }
        custom_target(input: about[0], output: page,
            command: [from_markdown, meson.project_version(), page, about[1], '@INPUT@'],
            capture: true,
            install: true,
            install_dir: get_option('mandir') / 'man' + page.split('.')[1],
        )
    endforeach
endif

# A cross build needs an emulator to ask the programs.
emulator = []
if not meson.can_run_host_binaries()
    emulator = find_program('qemu-' + host_machine.cpu_family(), native: true, required: false)
    if not emulator.found()
        subdir_done()
    endif
endif
if not find_program('help2man', required: false).found()
    subdir_done()
endif

programs = {'rocegate': rocegate, 'rocegate-probe': probe}
foreach command : [
    'add-qp', 'audit', 'capture', 'check', 'connections', 'doctor', 'drain', 'events', 'explain',
    'fdb', 'fleet', 'flows', 'gen', 'history', 'member', 'neighbours', 'port', 'push', 'qps',
    'reload', 'remove-qp', 'resume', 'rollback', 'routes', 'run', 'status', 'suggest', 'tenant',
    'top', 'trace', 'usage',
]
    programs += {'rocegate-' + command: rocegate}
endforeach
from_help = find_program('from-help')
foreach page, program : programs
    custom_target(output: page + '.1',
        command: [from_help, meson.project_version(), page, emulator, program],
        depend_files: ['command.h2m', 'rocegate.h2m'],
        capture: true,
        install: true,
        install_dir: get_option('mandir') / 'man1',
    )
endforeach

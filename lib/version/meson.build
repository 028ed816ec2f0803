# A library of its own, so that a new commit recompiles one file even in a unity build.
source = vcs_tag(input: 'version.cpp.in', output: 'version.cpp',
    command: [find_program('print-commit')],
    fallback: 'unknown',
)
deps = declare_dependency(include_directories: '..')
version = declare_dependency(
    link_with: static_library('version', source,
        cpp_args: '-DVERSION="@0@"'.format(meson.project_version()),
        dependencies: deps,
    ),
    dependencies: deps,
)

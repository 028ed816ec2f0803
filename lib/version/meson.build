with_version = configure_file(input: 'version.cpp.in', output: 'version.cpp.in',
    configuration: {'version': meson.project_version()},
)
source = vcs_tag(input: with_version, output: 'version.cpp',
    command: [find_program('print-commit')],
    replace_string: '%commit%',
    fallback: 'unknown',
)
deps = declare_dependency(include_directories: '..')
# A library of its own, so that a new commit recompiles one file even in a unity build.
version = declare_dependency(
    link_with: static_library('version', source, dependencies: deps),
    dependencies: deps,
)

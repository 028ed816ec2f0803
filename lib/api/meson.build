# It is static, so that the promise is of source compatibility alone.
public_headers = include_directories('../../include')
librocegate = static_library('rocegate', 'roce.cpp',
    objects: libwire.extract_all_objects(recursive: false),
    include_directories: public_headers,
    dependencies: wire.partial_dependency(compile_args: true, includes: true),
    install: not meson.is_subproject(),
)
rocegate_dep = declare_dependency(
    link_with: librocegate,
    include_directories: public_headers,
    dependencies: [crc, fmt],
)
meson.override_dependency('rocegate', rocegate_dep)

if not meson.is_subproject()
    install_headers('../../include/rocegate/roce.hpp', subdir: 'rocegate')
    import('pkgconfig').generate(
        name: 'rocegate',
        description: 'RoCEv2 frames, their ICRC, and P_Keys',
        libraries: '-L${libdir} -lrocegate',
        requires: [crc_package, 'fmt'],
    )
endif

sources = files(
    'claim_index.cpp',
    'directory_store.cpp',
    'etcd_store.cpp',
    'history.cpp',
    'member_part.cpp',
    'members.cpp',
    'store.cpp',
    'tenants.cpp',
)
admin = declare_dependency(
    link_with: static_library('admin', sources, dependencies: fleet, override_options: cold),
    dependencies: fleet,
)

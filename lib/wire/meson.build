sources = files(
    'address.cpp',
    'builder.cpp',
    'cm_message.cpp',
    'parser.cpp',
    'rewrite.cpp',
    'icrc_check.cpp',
)
deps = [base, isal]
wire = declare_dependency(
    link_with: static_library('wire', sources, dependencies: deps),
    dependencies: deps,
)

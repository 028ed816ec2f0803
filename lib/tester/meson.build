sources = files(
    'html_report.cpp',
    'result.cpp',
    'tester.cpp',
)
deps = [traffic, drivers, json]
tester = declare_dependency(
    link_with: static_library('tester', sources, dependencies: deps),
    dependencies: deps,
)

sources = files(
    'address.cpp',
    'builder.cpp',
    'cm_message.cpp',
    'control_protocol.cpp',
    'cut_frame.cpp',
    'digest.cpp',
    'discovery.cpp',
    'link_protocol.cpp',
    'other_flow.cpp',
    'other_transport.cpp',
    'parser.cpp',
    'rewrite.cpp',
    'time_stamp.cpp',
    'tunnel.cpp',
    'upper_layer.cpp',
)
deps = [base, crc]
libwire = static_library('wire', sources, dependencies: deps)
wire = declare_dependency(link_with: libwire, dependencies: deps)

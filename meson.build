project('rocegate', 'cpp',
    version: '0.2.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 1.0',
    default_options: [
        'buildtype=release', 'cpp_std=c++20', 'warning_level=2', 'b_ndebug=if-release',
        'b_pie=true',
        # A whole build is over twice as fast with each folder as one file.
        'unity=on', 'unity_size=100',
    ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
    '-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wnon-virtual-dtor',
    '-Wno-missing-field-initializers', # designated initialisers leave the rest at their defaults
    cpp.get_supported_arguments('-Wno-restrict'), # GCC 12 sees it in "literal" + std::string
    # DPDK's -march would tune for CPUs that had to load wide vectors in halves.
    host_machine.cpu_family() == 'x86_64' ? '-mtune=generic' : [],
    '-fno-semantic-interposition', # or -fPIC would keep GCC from inlining within a file
    get_option('crc') == 'zlib' ? '-DROCEGATE_CRC_BY_ZLIB' : [],
    language: 'cpp',
)

# Code that sees few packets takes longer to optimise fully than it then runs.
cold = []
if get_option('b_sanitize') != 'none'
    cold = ['optimization=0']
elif get_option('optimization') == '3'
    cold = ['optimization=2']
endif

parts = get_option('parts')
if parts == 'auto'
    parts = meson.is_subproject() ? 'api' : 'all'
endif

# Each library may use only those above it.
crc_package = get_option('crc') == 'zlib' ? 'zlib' : 'libisal'
crc = dependency(crc_package, include_type: 'system')
fmt = dependency('fmt', include_type: 'system')
subdir('lib/base')
subdir('lib/wire')
subdir('lib/api')
if parts == 'api'
    subdir_done()
endif

absl = [
    dependency('absl_flat_hash_map', include_type: 'system'),
    dependency('absl_btree', include_type: 'system'),
    dependency('absl_strings', include_type: 'system'),
]
sodium = dependency('libsodium', include_type: 'system')
toml = dependency('tomlplusplus', include_type: 'system')
subdir('lib/policy')
subdir('lib/cm')
if parts == 'all'
    curl = dependency('libcurl', version: '>= 7.87', include_type: 'system')
    dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
    json = dependency('nlohmann_json', include_type: 'system')
    openssl = dependency('openssl', version: '>= 3.0', include_type: 'system')
    spdlog = dependency('spdlog', include_type: 'system')
    threads = dependency('threads')
    zstd = dependency('libzstd', include_type: 'system')
    subdir('lib/version')
    subdir('lib/fleet')
    subdir('lib/admin')
    subdir('lib/flow')
    subdir('lib/datapath')
endif
subdir('lib/conntrack')
if parts == 'all'
    subdir('lib/control')
endif
subdir('lib/persist')
subdir('lib/ha')

if parts == 'all'
    archive = dependency('libarchive', include_type: 'system')
    cli11 = dependency('CLI11', include_type: 'system')
    ibverbs = dependency('libibverbs', include_type: 'system')
    microhttpd = dependency('libmicrohttpd', include_type: 'system')
    mnl = dependency('libmnl', include_type: 'system')
    ncurses = dependency('ncursesw', include_type: 'system')
    pcap = dependency('libpcap', include_type: 'system')
    prometheus = dependency('prometheus-cpp-core', include_type: 'system')
    rdmacm = dependency('librdmacm', include_type: 'system')
    systemd = dependency('libsystemd', include_type: 'system')
    zlib = dependency('zlib', include_type: 'system')
    subdir('drivers')
    subdir('lib/analysis')
    subdir('lib/forward')
    subdir('lib/runtime')
    subdir('lib/mgmt')
    subdir('lib/gen')
    subdir('app')
    subdir('conf')
    subdir('doc')
endif
subdir('test')

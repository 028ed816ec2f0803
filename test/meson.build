gtest = dependency('gtest_main', include_type: 'system', required: false, disabler: true)
gmock = dependency('gmock', include_type: 'system', required: false, disabler: true)
rapidcheck = cpp.find_library('rapidcheck', required: false, disabler: true)
zlib = dependency('zlib', required: false, disabler: true)

sources = files(
    'unit/api_test.cpp',
    'unit/election_test.cpp',
    'unit/keyed_hash_test.cpp',
    'unit/parts_test.cpp',
    'unit/policy_test.cpp',
    'unit/printable_test.cpp',
    'unit/store_test.cpp',
    'unit/wire_test.cpp',
)
deps = [policy, persist, ha, rocegate_dep, gtest, gmock, rapidcheck, zlib]
if parts == 'all'
    corpus_deps = [analysis, gen]
    corpus = declare_dependency(
        link_with: static_library('corpus',
            files('corpus/network.cpp', 'corpus/scenario.cpp', 'corpus/score.cpp', 'corpus/truth.cpp'),
            dependencies: corpus_deps,
            override_options: cold,
            build_by_default: false,
        ),
        dependencies: corpus_deps,
    )
    executable('flow_corpus', 'corpus/main.cpp',
        dependencies: [corpus, cli11],
        override_options: ['optimization=0'],
        build_by_default: false,
    )
    sources += files(
        'unit/ageing_test.cpp',
        'unit/analysis_test.cpp',
        'unit/background_test.cpp',
        'unit/binding_test.cpp',
        'unit/cached_worker_test.cpp',
        'unit/connection_test.cpp',
        'unit/corpus_test.cpp',
        'unit/doctor_test.cpp',
        'unit/egress_test.cpp',
        'unit/flow_cache_test.cpp',
        'unit/forward_test.cpp',
        'unit/offload_test.cpp',
        'unit/probe_test.cpp',
        'unit/punt_test.cpp',
        'unit/group_test.cpp',
        'unit/handshake_test.cpp',
        'unit/icrc_batch_test.cpp',
        'unit/link_protocol_test.cpp',
        'unit/member_test.cpp',
        'unit/merge_test.cpp',
        'unit/mrc_test.cpp',
        'unit/non_roce_test.cpp',
        'unit/rate_test.cpp',
        'unit/reliable_test.cpp',
        'unit/replica_test.cpp',
        'unit/request_test.cpp',
        'unit/route_test.cpp',
        'unit/saved_ports_test.cpp',
        'unit/secrets_test.cpp',
        'unit/server_test.cpp',
        'unit/share_test.cpp',
        'unit/start_plan_test.cpp',
        'unit/table_test.cpp',
        'unit/teardown_test.cpp',
        'unit/verdict_test.cpp',
        'unit/worker_test.cpp',
    )
    sources += probe_stanza_sources
    deps += [mgmt, gen, verbs, corpus]
endif
unit_tests = executable('unit_tests', sources,
    dependencies: deps,
    cpp_args: '-DROCEGATE_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    override_options: ['optimization=0'], # they take longer to compile than to run
    build_by_default: false,
)
test('unit', unit_tests, env: {'RC_PARAMS': 'seed=1'}, timeout: 600)
if parts != 'all'
    subdir_done()
endif

# Thousands of them need an optimised build, which the other tests do not.
histories = executable('histories',
    files(
        'histories/history_test.cpp',
        'histories/process.cpp',
        'histories/scenario_test.cpp',
        'histories/site.cpp',
        'histories/workload.cpp',
    ),
    dependencies: [ha, forward, gtest],
    override_options: cold,
    build_by_default: false,
)
test('histories', histories, timeout: 600)

google_benchmark = dependency('benchmark', include_type: 'system', required: false, disabler: true)
executable('micro_bench', 'bench/micro.cpp',
    dependencies: [control, drivers, gen, google_benchmark, zlib],
    build_by_default: false,
)

executable('ring_bench', 'bench/ring.cpp', dependencies: [runtime, cli11], build_by_default: false)

# Only Clang links it, but any compiler's build describes it to the linter.
executable('fuzzer',
    files(
        'fuzz/frames.cpp',
        'fuzz/handshakes.cpp',
        'fuzz/main.cpp',
        'fuzz/peers.cpp',
        'fuzz/policies.cpp',
        'fuzz/readers.cpp',
        'fuzz/requests.cpp',
    ),
    dependencies: mgmt,
    override_options: cold,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
)

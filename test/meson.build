gtest = dependency('gtest_main', include_type: 'system', required: false, disabler: true)
gmock = dependency('gmock', include_type: 'system', required: false, disabler: true)
rapidcheck = cpp.find_library('rapidcheck', required: false, disabler: true)
zlib = dependency('zlib', required: false, disabler: true)

sources = files(
    'unit/api/api_test.cpp',
    'unit/base/arguments_test.cpp',
    'unit/base/keyed_hash_test.cpp',
    'unit/base/printable_test.cpp',
    'unit/ha/election_test.cpp',
    'unit/persist/store_test.cpp',
    'unit/policy/parts_test.cpp',
    'unit/policy/policy_test.cpp',
    'unit/wire/wire_test.cpp',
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
        'unit/analysis/capacity_test.cpp',
        'unit/analysis/copies_test.cpp',
        'unit/analysis/corpus_test.cpp',
        'unit/analysis/findings_test.cpp',
        'unit/base/background_test.cpp',
        'unit/conntrack/ageing_test.cpp',
        'unit/conntrack/connection_test.cpp',
        'unit/conntrack/handshake_test.cpp',
        'unit/conntrack/merge_test.cpp',
        'unit/conntrack/replica_test.cpp',
        'unit/conntrack/share_test.cpp',
        'unit/conntrack/table_test.cpp',
        'unit/conntrack/teardown_test.cpp',
        'unit/datapath/binding_test.cpp',
        'unit/datapath/cached_worker_test.cpp',
        'unit/datapath/flow_cache_test.cpp',
        'unit/datapath/icrc_batch_test.cpp',
        'unit/datapath/link_protocol_test.cpp',
        'unit/datapath/mrc_test.cpp',
        'unit/datapath/non_roce_test.cpp',
        'unit/datapath/rate_test.cpp',
        'unit/datapath/usage_test.cpp',
        'unit/datapath/verdict_test.cpp',
        'unit/drivers/doctor_test.cpp',
        'unit/drivers/offload_test.cpp',
        'unit/drivers/start_plan_test.cpp',
        'unit/forward/egress_test.cpp',
        'unit/forward/forward_test.cpp',
        'unit/forward/neighbour_test.cpp',
        'unit/forward/route_test.cpp',
        'unit/gen/fairness_test.cpp',
        'unit/gen/incast_test.cpp',
        'unit/gen/reliable_test.cpp',
        'unit/ha/group_test.cpp',
        'unit/ha/secrets_test.cpp',
        'unit/mgmt/request_test.cpp',
        'unit/mgmt/server_test.cpp',
        'unit/persist/saved_ports_test.cpp',
        'unit/policy/member_test.cpp',
        'unit/probe/probe_test.cpp',
        'unit/runtime/punt_test.cpp',
        'unit/runtime/worker_test.cpp',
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

if 'ucx' not in transports
  subdir_done()
endif

with_ucx = find_program('with-ucx')

# The transport must be the one to load UCX.
spied = [mock_core, ucx.partial_dependency(compile_args: true)]
ucx_contract = executable('ucx-contract', 'contract.c', 'fixture.c', 'spy.c',
  dependencies: spied,
  export_dynamic: true,
)

test('UCX on RDMA', find_program('rdma'),
  args: [
    'contract', 'memory_hooks', 'short_set', 'unregistrable_memory', 'beside_shared_memory',
    'default_list', 'faults',
  ],
  env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '1470'},
  depends: [
    libraries,
    conformance,
    faults,
    executable('ucx-pinned', 'pinned.c', 'fixture.c', 'spy.c',
      dependencies: spied,
      export_dynamic: true,
    ),
    executable('ucx-cases', 'cases.c', dependencies: harness),
  ],
  protocol: 'tap',
  suite: 'ucx',
  priority: 30,
  timeout: 1500,
)

foreach version : ['system', 'newer']
  foreach lane : ['sm', 'tcp']
    test('contract of @0@ UCX on @1@'.format(version, lane), with_ucx,
      args: [version, lane, ucx_contract, transports['ucx']],
      env: test_env,
      suite: ['ucx', version == 'system' ? ['sanitize'] : []],
      timeout: 300,
    )
    # The other modes change only the core, so one lane is enough for them.
    foreach name, mode : version == 'system' and lane == 'tcp' ? conformance_modes : {'': conformance_modes['']}
      test('conformance of @0@ UCX on @1@@2@'.format(version, lane, name), with_ucx,
        args: [version, lane, conformance, '--tap', '--transport', 'ucx',
          '--expect-native', 'write,read,atomic', mode['args']],
        protocol: 'tap',
        env: test_env + mode['env'],
        depends: [libraries, slow_provider],
        suite: ['ucx', 'conformance'],
        timeout: 900,
      )
    endforeach
  endforeach

  foreach kind, groups : {'ipv4': ['hosts', 'ucx'], 'ipv6': ['hosts'], 'decoy': ['hosts', 'iface']}
    test('two hosts with @0@ UCX on @1@'.format(version, kind), with_ucx,
      args: [version, 'all', two_hosts.full_path(), kind, network, '--tap', groups],
      protocol: 'tap',
      env: test_env + {'FI_WEFT_TRANSPORT': 'shm,verbs,ucx'},
      suite: 'ucx',
      timeout: 600,
    )
  endforeach

  test('networks as they are with @0@ UCX'.format(version), with_ucx,
    args: [version, 'all', isolated.full_path(), network, '--tap', 'layouts.docker*', 'layouts.tunnel*', 'layouts.dead_ends*'],
    protocol: 'tap',
    env: test_env + {'FI_WEFT_TRANSPORT': 'shm,ucx'},
    suite: 'ucx',
    timeout: 300,
  )

  test('Open MPI on two hosts with @0@ UCX'.format(version), with_ucx,
    args: [version, 'all', two_hosts.full_path(), 'ipv4', network_mpi, 'ucx', version == 'system' ? [] : 'WEFT_TEST_OPENMPI5'],
    env: {'FI_PROVIDER_PATH': provider_dir, 'FI_WEFT_TRANSPORT': 'shm,ucx'},
    suite: 'ucx',
    timeout: 180,
  )
endforeach

if find_program('ucx_perftest', required: false).found()
  foreach comparison : ['tcp', 'ucx']
    test(comparison + ' benchmark runs', find_program('../../util/compare-peers'),
      args: ['--build', meson.project_build_root(), '--rounds', '1', '--iterations', '4', comparison],
      depends: [libraries, weft_perf],
      suite: 'ucx',
      is_parallel: false,
      priority: alone,
      timeout: 300,
    )
  endforeach
endif

if 'ucx' not in transports
  subdir_done()
endif

with_ucx = find_program('with-ucx')
two_hosts = find_program('two-hosts')
libdl = cc.find_library('dl')


ucx_contract = executable('ucx-contract', 'contract.c', 'fixture.c', dependencies: mock_core)
# strangers.c forges the handshake, so it needs the core's wire layout.
ucx_hosts = executable('ucx-hosts', 'common.c', 'hosts.c', 'routes.c', 'strangers.c',
  include_directories: [public_include, '../../prov', '../../prov/core'],
  dependencies: [harness, libdl],
)

# open-mpi compiles this anew for the library that it runs.
if 'mpi' in transports
  executable('ucx-mpi-exchange', 'mpi_exchange.c', dependencies: mpi)
endif

# This setting gives atomics a worker of their own, as UCX 1.16 and later do.
foreach lane : ['sm', 'tcp']
  test('second worker of system UCX on ' + lane, with_ucx,
    args: ['system', lane, conformance, '--tap', '--transport', 'ucx',
      'wait.idle*', 'atomic.every_call'],
    protocol: 'tap',
    env: test_env + {'UCX_PROTO_ENABLE': 'n'},
    suite: 'ucx',
    timeout: 300,
  )
endforeach

foreach version : ['system', 'newer']
  foreach lane : ['sm', 'tcp']
    test('contract of @0@ UCX on @1@'.format(version, lane), with_ucx,
      args: [version, lane, ucx_contract, transports['ucx']],
      env: test_env,
      suite: ['ucx', version == 'system' ? ['sanitize'] : []],
      timeout: 300,
    )
    foreach name, mode : version == 'system' ? conformance_modes : {'': conformance_modes['']}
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

  foreach network, groups : {
    'ipv4': ['hosts', 'routes', version == 'system' ? ['strangers'] : []],
    'ipv6': ['hosts'],
    'decoy': ['iface'],
  }
    test('two hosts with @0@ UCX on @1@'.format(version, network), with_ucx,
      args: [version, 'all', two_hosts.full_path(), network, ucx_hosts, '--tap', groups],
      protocol: 'tap',
      env: test_env,
      suite: 'ucx',
      timeout: 600,
    )
  endforeach

  test('Open MPI on two hosts with @0@ UCX'.format(version), with_ucx,
    args: [version, 'all', two_hosts.full_path(), 'ipv4', files('open-mpi'), version],
    env: {'FI_PROVIDER_PATH': provider_dir},
    suite: 'ucx',
    timeout: 180,
  )
endforeach

two_hosts = find_program('two-hosts')
network_mpi = files('mpi')

# strangers.c forges the handshake, so it needs the core's wire layout.
network = executable('weft-network',
  'common.c', 'hosts.c', 'identity.c', 'lan.c', 'layouts.c', 'routes.c', 'strangers.c',
  '../faults/bare.c', '../faults/process.c', '../faults/scene.c', '../conformance/common.c',
  '../../prov/core/base/siphash.c',
  include_directories: [core_include, '../../prov'],
  dependencies: [harness, cc.find_library('dl')],
)

# The script `mpi` compiles this anew for the library that it runs.
if 'mpi' in transports
  executable('mpi-exchange', 'mpi_exchange.c', dependencies: mpi)
endif

# These run on default settings.  The ucx folder runs some again on UCX.
foreach kind, groups : {'ipv4': ['hosts', 'routes', 'strangers'], 'ipv6': ['hosts'], 'decoy': ['hosts', 'iface']}
  test('two hosts on ' + kind, two_hosts,
    args: [kind, network, '--tap', groups],
    protocol: 'tap',
    env: test_env,
    depends: libraries,
    suite: 'network',
    timeout: 300,
  )
endforeach

test('networks as they are', isolated,
  args: [network, '--tap', 'layouts', 'identity'],
  protocol: 'tap',
  env: test_env,
  depends: libraries,
  suite: ['network', 'sanitize'],
  timeout: 300,
)

# ThreadSanitizer ends a forked child that starts a thread.
test('a forked worker', isolated,
  args: [network, '--tap', 'fork'],
  protocol: 'tap',
  env: test_env,
  depends: libraries,
  suite: 'network',
  timeout: 120,
)

foreach title, variable : {'Open MPI': [], 'Open MPI 5': 'WEFT_TEST_OPENMPI5', 'MPICH': 'WEFT_TEST_MPICH'}
  test(title + ' on two hosts', two_hosts,
    args: ['decoy', network_mpi, 'tcp', variable],
    env: {'FI_PROVIDER_PATH': provider_dir},
    depends: libraries,
    suite: 'network',
    timeout: 180,
  )
endforeach

rails = executable('weft-rails',
  'endings.c', 'failover.c', 'gpu.c', 'rig.c', 'settings.c', 'stripe.c',
  '../network/common.c', '../network/lan.c', '../memory/stand_in_verbs.c',
  '../faults/process.c', '../faults/scene.c', '../conformance/common.c',
  include_directories: [core_include, '../../prov'],
  link_args: '-Wl,--export-dynamic-symbol=ibv_*',
  dependencies: [harness, cc.find_library('dl')],
)

test('rails on tcp', isolated,
  args: [rails, '--tap', '--transport', 'tcp', '--exclude', 'rdma', '--exclude', 'gpu'],
  protocol: 'tap',
  env: test_env,
  depends: libraries,
  suite: 'rails',
  priority: 20,
  timeout: 600,
)

test('rail lifetimes', isolated,
  args: [rails, '--tap', '--transport', 'tcp', 'first_lost.writes', 'endings.death_after*', 'endings.closing*'],
  protocol: 'tap',
  env: test_env,
  depends: libraries,
  suite: ['rails', 'sanitize'],
  timeout: 300,
)

# Loopback's two addresses are two rails.
test('tcp on two rails', isolated,
  args: [conformance, '--tap', '--transport', 'tcp'],
  protocol: 'tap',
  env: test_env + {'FI_WEFT_IFACE': '127.0.0.1,::1'},
  depends: libraries,
  suite: ['rails', 'conformance'],
  timeout: 600,
)

test('rails layer',
  executable('rails-layer', 'fake.c', 'layer.c', dependencies: [core, cmocka]),
  suite: ['rails', 'unit', 'sanitize'],
  timeout: 120,
)

if 'verbs' in transports
  test('rails on verbs', find_program('run'),
    args: ['conformance', 'short_set', 'gpu'],
    env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '870'},
    depends: [libraries, conformance, rails, stand_ins],
    protocol: 'tap',
    suite: ['rails', 'verbs'],
    priority: 10,
    timeout: 900,
  )
endif

if 'ucx' in transports
  test('rails on ucx', find_program('ucx'),
    args: ['conformance', 'short_set', 'other_lanes'],
    env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '870'},
    depends: [libraries, conformance, rails],
    protocol: 'tap',
    suite: ['rails', 'ucx'],
    priority: 10,
    timeout: 900,
  )
endif

faults = executable('weft-faults',
  'absence.c', 'allocator.c', 'bare.c', 'cache.c', 'cancel.c', 'closure.c', 'container.c',
  'crowd.c', 'cuts.c', 'death.c', 'departure.c', 'flood.c', 'guest.c', 'kinds.c', 'limits.c',
  'misuse.c', 'outage.c', 'process.c', 'scale.c', 'scene.c', 'stall.c', 'strangers.c',
  'tap.c', 'wire.c', '../conformance/common.c',
  c_args: '-DSANITIZED=@0@'.format((get_option('b_sanitize') != 'none').to_int()),
  include_directories: public_include,
  dependencies: [harness, cc.find_library('dl')],
  # The provider must find the program's allocator and sendmsg.
  export_dynamic: true,
)
soak = executable('weft-soak', 'soak/main.c', 'soak/worker.c', 'bare.c',
  include_directories: '../harness',
  dependencies: libfabric,
)

isolated = find_program('isolated')

# On UCX an endpoint costs too much for the crowds, and its own shared memory
# has the weaknesses that docs/failures.md lists.
on_ucx = ['--transport', 'ucx', '-x', 'scale', '-x', 'crowd.ten*', '-x', 'crowd.local*', '-x', 'flood.gigabytes', '-x', 'flood.million*']
shm_only = ['-x', 'closure.with*', '-x', 'closure.after*', '-x', 'closure.of_a_connection*']
tcp_only = ['-x', 'outage', '-x', '*wire*', '-x', '*on_tcp']
on_tcp = [
  '--transport', 'tcp', shm_only, '-x', 'scale', '-x', 'crowd.ten*', '-x', 'crowd.local*',
  '-x', 'flood.gigabytes', '-x', 'flood.million*', '-x', 'guest.busy_core*',
]
fault_runs = {
  'shm': [
    '--transport', 'shm', '-x', 'crowd', '-x', 'scale', '-x', 'flood.gigabytes',
    '-x', 'flood.million*', '-x', 'absence.no_transport*', tcp_only,
  ],
  'shm crowds': ['--transport', 'shm', '--timeout', '180', 'crowd', 'flood.gigabytes', 'flood.million*'],
  'shm at scale': ['--transport', 'shm', '--timeout', '240', 'scale'],
  'shm one thread': [
    '--transport', 'shm', '--threading', 'domain', '--progress', 'manual',
    'death', 'absence.closes*', 'flood.received*', 'cancel', 'cuts.on_one_host', 'cache',
  ],
  'tcp': [on_tcp],
  'tcp on IPv6': [on_tcp, '-x', 'flood', '-x', 'limits'],
  'tcp at scale': ['--transport', 'tcp', '--timeout', '240', 'scale.five*', 'crowd.local*', 'flood.gigabytes'],
  'tcp one thread': [
    '--transport', 'tcp', '--threading', 'domain', '--progress', 'manual',
    'death', 'departure', 'cancel', 'cuts', 'cache',
  ],
}
soak_runs = {'shm': {'FI_WEFT_TRANSPORT': 'shm'}, 'tcp': {'FI_WEFT_TRANSPORT': 'tcp'}}
if 'ucx' in transports
  fault_runs += {
    'ucx tcp': [on_ucx, shm_only, '-x', 'cache.endpoints*', '-x', 'cache.a_post*', '-x', 'limits.address_space'],
    'ucx sm': [
      on_ucx, shm_only, tcp_only, '-x', 'death.while*',
      'death', 'slow', 'flood', 'strangers.malformed*', 'cancel', 'closure', 'cuts', 'departure', 'kinds',
    ],
  }
  soak_runs += {'ucx tcp': {'FI_WEFT_TRANSPORT': 'ucx', 'UCX_TLS': 'tcp'}}
endif

foreach name, options : fault_runs
  test(name, isolated,
    args: [faults, '--tap', options],
    protocol: 'tap',
    env: test_env + {
      'UCX_TLS': name == 'ucx sm' ? 'sm' : 'tcp',
      'UCX_NET_DEVICES': 'lo',
      'FI_WEFT_IFACE': name.endswith('IPv6') ? '::1' : 'lo',
    },
    suite: 'faults',
    # Those that mostly wait go early, beside the longest guest and the checks.
    priority: name.endswith('scale') or name.endswith('crowds') ? 0 : 20,
    timeout: 600,
  )
endforeach

# Only a sanitizer sees what these would do to memory that has been freed.
foreach name : ['shm', 'tcp']
  test(name + ' lifetimes', isolated,
    args: [faults, '--tap', '--transport', name, 'cache', 'cancel', 'cuts.on_one_host', 'closure.of_a_peer*', 'kinds'],
    protocol: 'tap',
    env: test_env,
    depends: libraries,
    suite: ['faults', 'sanitize', name == 'shm' ? 'memory-only' : []],
    timeout: 600,
  )
endforeach

foreach name, variables : soak_runs
  test('soak on ' + name, isolated,
    args: [soak, '--seconds', '3'],
    env: test_env + variables + {'UCX_NET_DEVICES': 'lo'},
    suite: 'faults',
    timeout: 180,
  )
endforeach

# What the archive holds.
packed = [libraries, weft_info, conformance, memory_cases, layout_cases, layout_property, device_pingpong, layout_pingpong]

test('weft-info --check', find_program('check'),
  protocol: 'tap',
  env: script_env,
  depends: [packed, flawed, stand_ins],
  suite: 'nics',
  timeout: 600,
)

if 'verbs' not in transports
  subdir_done()
endif

nic_probe = executable('probe', 'probe.c', dependencies: libfabric)
test('choice of NICs', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, nic_probe, getinfo, get_variable('mpi_job', [])],
  suite: 'nics',
  timeout: 600,
)

test('two Soft-RoCE NICs', find_program('guest'),
  protocol: 'tap',
  env: script_env,
  depends: packed,
  suite: 'nics',
  priority: 10,
  timeout: 900,
)

if 'verbs' not in transports
  subdir_done()
endif

nic_probe = executable('probe', 'probe.c', dependencies: libfabric)
test('choice of NICs', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, nic_probe, get_variable('mpi_job', [])],
  suite: 'nics',
  timeout: 600,
)

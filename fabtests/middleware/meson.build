if 'mpi' not in transports
  subdir_done()
endif

mpi_job = executable('mpi-job', 'job.c', 'two_sided.c', 'collective.c', 'one_sided.c',
  dependencies: [mpi, threads],
)
test('middleware', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, mpi_job],
  suite: 'middleware',
  is_parallel: false,
  priority: alone,
  timeout: 1200,
)

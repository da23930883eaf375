shm_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

# The tests look inside rings, so they are built with the transport's sources.
test('shm transport',
  executable('shm-transport', shm_sources,
    'cross.c', 'fill.c', 'limits.c', 'malformed.c', 'mock.c', 'plan.c', 'pool.c', 'process.c',
    'ring.c', 'wake.c',
    include_directories: [public_include, '../../prov/shm'],
    dependencies: [libfabric.partial_dependency(compile_args: true), shm_flags, shm_cmocka, threads],
  ),
  suite: ['shm', 'sanitize'],
  timeout: 120,
)

test('shm wake-ups', find_program('../model/check'),
  args: [
    files('wake.pml'),
    'NO_MEMBARRIER', 'NO_SENDER_FENCE', 'NO_RECEIVER_FENCE', 'NO_RECHECK', 'ONE_NAP_NUMBER',
  ],
  suite: ['shm', 'model'],
  timeout: 120,
)

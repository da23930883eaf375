# The tests look inside rings, so they are built with the transport's sources.
test('shm transport',
  executable('shm-transport', shm_sources,
    'cma.c', 'limits.c', 'malformed.c', 'fixture.c', 'placement.c', 'plan.c', 'pool.c', 'process.c',
    'ring.c', 'wake.c',
    include_directories: '../../prov/shm',
    dependencies: [mock_core, common, shm_flags, threads],
  ),
  suite: ['shm', 'sanitize'],
  timeout: 120,
)

test('shm wake-ups', find_program('../model/check'),
  args: [
    files('wake.pml'),
    'NO_MEMBARRIER', 'NO_SENDER_FENCE', 'NO_RECEIVER_FENCE', 'NO_RECHECK', 'ONE_SLEEP_NUMBER',
  ],
  suite: ['shm', 'model'],
  timeout: 120,
)

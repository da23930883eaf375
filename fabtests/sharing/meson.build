sharing_cases = executable('sharing-cases', 'common.c', 'files.c', 'moves.c',
  dependencies: harness,
)

test('sharing', sharing_cases,
  args: ['--tap', '--transport', 'shm'],
  protocol: 'tap',
  env: test_env,
  depends: libraries,
  suite: ['shm', 'sanitize'],
  timeout: 120,
)

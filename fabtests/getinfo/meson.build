getinfo = executable('getinfo', 'ask.c', 'addresses.c', 'caps.c', 'consumers.c', 'hints.c', 'naming.c',
  dependencies: harness,
)

test('getinfo', getinfo,
  args: '--tap',
  protocol: 'tap',
  env: test_env + {'FI_WEFT_TRANSPORT': 'shm'},
  depends: libraries,
  suite: ['getinfo', 'sanitize'],
  timeout: 300,
)

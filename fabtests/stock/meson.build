test('stock programs', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [provider, transports['shm'], conformance, getinfo],
  suite: 'stock',
  timeout: 600,
)

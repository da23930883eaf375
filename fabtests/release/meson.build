test('built against the release', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, conformance],
  suite: 'release',
  timeout: 600,
)

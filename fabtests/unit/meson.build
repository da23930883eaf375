unit_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

foreach name : [
  'av_table', 'churn', 'copy', 'idle', 'listener', 'lock', 'match', 'name', 'nudge', 'pool',
  'ring', 'route', 'schedule', 'service', 'settings', 'standby', 'stream', 'stream_cache',
]
  test(name,
    executable('unit-' + name, name + '.c', dependencies: [core, unit_cmocka]),
    suite: ['unit', 'sanitize'],
    timeout: 120,
  )
endforeach

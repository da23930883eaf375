unit_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

foreach name : ['book', 'churn', 'copy', 'idle', 'ledger', 'lock', 'match', 'name', 'pace', 'pool', 'ring', 'route', 'service', 'settings']
  test(name,
    executable('unit-' + name, name + '.c', dependencies: [core, unit_cmocka]),
    suite: ['unit', 'sanitize'],
    timeout: 120,
  )
endforeach

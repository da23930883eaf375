layout_sample = static_library('layout-sample', 'sample.c', dependencies: example_common)
layout_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

test('layout commit',
  executable('layout-commit', 'commit.c', dependencies: [core, example_common, layout_cmocka]),
  suite: ['layout', 'unit', 'sanitize'],
)

layout_property = executable('layout-property', 'property.c',
  link_with: layout_sample,
  dependencies: [core, example_common, layout_cmocka],
)
test('layout property', layout_property,
  args: ['host', '10000'],
  suite: ['layout', 'unit', 'sanitize'],
  timeout: 300,
)

core_sources += files(
  'registry.c',
  'route.c',
  'selection.c',
)

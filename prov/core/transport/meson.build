core_sources += files(
  'pd.c',
  'registry.c',
  'route.c',
  'selection.c',
)

core_sources += files(
  'part.c',
  'rndv.c',
)

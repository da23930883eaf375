core_sources += files(
  'part.c',
  'piece.c',
  'rndv.c',
)

core_sources += files(
  'arithmetic.c',
  'buffer.c',
  'heap.c',
  'region.c',
)

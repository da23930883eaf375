core_sources += files(
  'arithmetic.c',
  'buffer.c',
  'custom.c',
  'draft.c',
  'encoding.c',
  'export.c',
  'heap.c',
  'kind.c',
  'layout.c',
  'pack.c',
  'pack_avx2.c',
  'pack_portable.c',
  'region.c',
  'stage.c',
  'vector_engine.c',
)

subdir('cuda')

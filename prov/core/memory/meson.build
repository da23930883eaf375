core_sources += files(
  'arithmetic.c',
  'buffer.c',
  'custom.c',
  'encoding.c',
  'export.c',
  'heap.c',
  'kind.c',
  'layout.c',
  'layout_builder.c',
  'monitor.c',
  'mr.c',
  'pack.c',
  'pack_avx2.c',
  'pack_portable.c',
  'stage.c',
  'vector_engine.c',
)

subdir('cuda')

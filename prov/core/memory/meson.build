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
  'pack_portable.c',
  'region.c',
  'stage.c',
  'vector_engine.c',
)
if host_machine.cpu_family() == 'x86_64'
  core_sources += files('pack_avx2.c')
endif
core_sources += files('cuda_absent.c')

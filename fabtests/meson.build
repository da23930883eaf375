if get_option('tests').disabled()
  subdir_done()
endif

subdir('harness')
subdir('conformance')

conformance = executable('weft-conformance', conformance_sources,
  dependencies: harness,
  install: true,
)

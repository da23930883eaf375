quote = declare_dependency(
  sources: files('common/quote.c'),
  include_directories: 'common',
)
dial = declare_dependency(
  sources: files('common/dial.c'),
  include_directories: 'common',
)

subdir('info')
subdir('perf')
subdir('perf-mpi')

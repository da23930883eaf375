if 'mpi' in transports
  weft_perf_mpi = executable('weft-perf-mpi', 'main.c', dependencies: mpi)
endif

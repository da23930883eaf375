if 'mpi' in transports
  weft_perf_mpi = executable('weft-perf-mpi', 'main.c', dependencies: mpi)
  weft_embed = shared_module('weft-embed', 'embed.c', dependencies: mpi)
endif

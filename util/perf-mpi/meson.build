if 'mpi' in transports
  weft_perf_mpi = executable('weft-perf-mpi', 'main.c', dependencies: mpi)
  executable('weft-perf-collective', 'main.c', c_args: '-DWITH_LIBFABRIC', dependencies: [mpi, libfabric])
  weft_embed = shared_module('weft-embed', 'embed.c', dependencies: mpi)
endif

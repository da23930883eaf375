# Found through LD_LIBRARY_PATH, in place of the real libraries.
stand_ins = [shared_library('veo', 'stand_in_veo.c', soversion: 1)]
if cuda_header.found()
  stand_ins += shared_library('cuda', 'stand_in_cuda.c',
    soversion: 1,
    include_directories: core_include,
    # The kernel reads bytes as wider units.
    c_args: '-fno-strict-aliasing',
    dependencies: [cuda_header, threads],
  )
endif

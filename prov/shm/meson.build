shm_sources = files('conn.c', 'cma.c', 'iface.c', 'placement.c', 'plan.c', 'pool.c', 'receive.c',
  'segment.c', 'send.c', 'transport.c', 'wake.c')
shm_flags = declare_dependency(compile_args: cc.get_supported_arguments(
  # Fences order only atomics here, so ThreadSanitizer need not follow them.
  '-Wno-tsan',
))
sources = shm_sources
deps = [shm_flags, by_words, write_prefetch]

shm_sources = files('conn.c', 'cma.c', 'iface.c', 'placement.c', 'plan.c', 'pool.c', 'receive.c',
  'segment.c', 'send.c', 'transport.c', 'wake.c')
shm_flags = declare_dependency(compile_args: cc.get_supported_arguments(
  # Prefetching for a write, which older x86 processors ignore.  On Zen 3 it takes
  # 10% off 8-byte latency, and adds 27% to the rate with the cores apart.
  '-mprfchw',
  # Fences order only atomics here, so ThreadSanitizer need not follow them.
  '-Wno-tsan',
))
sources = shm_sources
deps = [shm_flags, by_words]

# What the core and the shipped transports share.  Each links its own copy.
common = declare_dependency(
  link_with: static_library('weft-common', 'clock.c', 'descriptors.c', 'explain.c', 'membarrier.c', 'memfd.c', 'memlock.c', 'thread.c',
    include_directories: [public_include, '..'],
    dependencies: libfabric.partial_dependency(compile_args: true),
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: '..',
)

faults = executable('weft-faults',
  'absence.c', 'allocator.c', 'bare.c', 'container.c', 'crowd.c', 'death.c',
  'flood.c', 'guest.c', 'limits.c', 'misuse.c', 'process.c', 'scene.c',
  'stall.c', 'strangers.c', '../conformance/common.c',
  c_args: '-DSANITIZED=@0@'.format((get_option('b_sanitize') != 'none').to_int()),
  include_directories: public_include,
  dependencies: [harness, cc.find_library('dl')],
  # The provider must find the program's allocator and sendmsg.
  export_dynamic: true,
)
soak = executable('weft-soak', 'soak/main.c', 'soak/worker.c', 'bare.c',
  include_directories: '../harness',
  dependencies: libfabric,
)

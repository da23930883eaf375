weft_perf = executable('weft-perf',
  'bare.c', 'bare_socket.c', 'buffers.c', 'crowd.c', 'guard.c', 'lane.c', 'link.c',
  'loops_message.c', 'loops_onesided.c', 'loops_startup.c', 'main.c',
  'options.c', 'parse.c', 'placement.c', 'port.c', 'report.c', 'rig.c',
  'sampler.c', 'summary.c', 'target.c', 'tests.c',
  include_directories: public_include,
  dependencies: [libfabric, threads, dial, quote, cc.find_library('m')],
  install: true,
)

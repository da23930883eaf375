ucx = dependency('ucx', version: '>=1.13', required: get_option('ucx'),
  include_type: 'system')
if ucx.found()
  sources = files('atomic.c', 'bulk.c', 'config.c', 'conn.c', 'describe.c', 'devices.c', 'flush.c',
    'frames.c', 'iface.c', 'key.c', 'lane.c', 'load.c', 'log.c', 'memory.c', 'offer.c', 'opening.c',
    'partner.c', 'pd.c', 'request.c', 'rma.c', 'transport.c', 'worker.c')
  # load.c says why this library is initialised ahead of UCX.
  deps = [ucx, declare_dependency(link_args: '-Wl,-z,initfirst')]
elif get_option('ucx').disabled()
  skipped = 'disabled by -Ducx'
else
  skipped = 'UCX 1.13 or later was not found (install libucx-dev)'
endif

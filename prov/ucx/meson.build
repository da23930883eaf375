ucx = dependency('ucx', version: '>=1.13', required: get_option('ucx'))
if ucx.found()
  sources = files('bulk.c', 'config.c', 'conn.c', 'frames.c', 'iface.c', 'lane.c', 'log.c',
    'memory.c', 'request.c', 'rma.c', 'transport.c')
  deps = [ucx]
elif get_option('ucx').disabled()
  skipped = 'disabled by -Ducx'
else
  skipped = 'UCX 1.13 or later was not found (install libucx-dev)'
endif

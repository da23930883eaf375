# ibv_reg_dmabuf_mr came with rdma-core 34, whose library is 1.12.
ibverbs = dependency('libibverbs', version: '>=1.12', required: get_option('verbs'))
if get_option('verbs').disabled()
  skipped = 'disabled'
elif not ibverbs.found()
  skipped = 'libibverbs of rdma-core 34 or later not found (libibverbs-dev)'
else
  deps = [ibverbs]
  sources = files(
    'atomic.c', 'buffers.c', 'conn.c', 'copy.c', 'credit.c', 'drain.c', 'events.c', 'flush.c',
    'frames.c', 'iface.c', 'memory.c', 'path.c', 'pd.c', 'port.c', 'progress.c', 'rma.c',
    'sendq.c', 'settings.c',
  )
  verbs_sources = sources
endif

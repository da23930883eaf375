conformance_sources = files(
  'common.c', 'msg.c', 'match.c', 'model.c', 'multi_recv.c', 'rma.c',
  'protection.c', 'reference.c', 'atomic_matrix.c', 'atomic.c', 'cq.c',
  'counter.c', 'av.c', 'endpoint.c', 'eq.c', 'wait.c', 'progress.c',
  'threads.c', 'tables.c', 'allocator.c', 'flush.c', 'habits.c', 'burst.c',
  'cancel.c', 'backlog.c', 'connected.c', 'datagram.c', 'scalable.c',
  'shared.c', 'trigger.c', 'collective.c', 'av_set.c', 'av_names.c', 'order.c',
  'leniency.c', 'openshmem.c', 'runtimes.c', 'mercury.c',
)

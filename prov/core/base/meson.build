core_sources += files(
  'barrier.c',
  'churn.c',
  'common.c',
  'fork.c',
  'idle.c',
  'lock.c',
  'log.c',
  'pool.c',
  'ring.c',
  'service.c',
  'settings.c',
  'waiter.c',
)

core_sources += files(
  'fast.c',
  'flush.c',
  'mr_close.c',
  'mr_ref.c',
  'native_atomic.c',
  'post.c',
  'rkey_cache.c',
  'rkey_holder.c',
  'rma.c',
  'start.c',
  'target.c',
)

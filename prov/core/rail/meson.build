core_sources += files(
  'conn.c',
  'frames.c',
  'iface.c',
  'memory.c',
  'offer.c',
  'pd.c',
  'replay.c',
  'sockets.c',
  'stripe.c',
)

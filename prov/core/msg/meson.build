core_sources += files(
  'fast.c',
  'fifo.c',
  'match.c',
  'msg.c',
  'recv.c',
  'send.c',
  'sweep.c',
  'unexpected.c',
)

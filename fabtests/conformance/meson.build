conformance_sources = files(
  'common.c', 'msg.c', 'match.c', 'rma.c',
)

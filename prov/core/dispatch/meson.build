core_sources += files(
  'answer.c',
  'book.c',
  'dial.c',
  'link.c',
  'name.c',
  'network.c',
  'offer.c',
  'peer.c',
  'registry.c',
  'route.c',
  'selection.c',
  'station.c',
)

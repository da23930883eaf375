core_sources += files(
  'acceptor.c',
  'av_file.c',
  'av_table.c',
  'cm_sock.c',
  'dial.c',
  'interfaces.c',
  'ip.c',
  'listener.c',
  'name.c',
  'network.c',
  'uri.c',
)

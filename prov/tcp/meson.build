tcp_sources = files('conn.c', 'flusher.c', 'iface.c', 'memory.c', 'process.c', 'receive.c',
  'send.c', 'transport.c')
sources = tcp_sources

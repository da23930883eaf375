tcp_sources = files('conn.c', 'flusher.c', 'iface.c', 'memory.c', 'process.c', 'receive.c',
  'send.c', 'transport.c', 'window.c')
sources = tcp_sources

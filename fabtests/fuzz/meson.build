# Only for the compiler's warnings: `run` builds the fuzzers.
static_library('fuzzers', 'address.c', 'frame.c', 'handshake.c', 'layout.c', 'moody.c', 'pipe.c', 'records.c', dependencies: core)

foreach target, runs : {'address': 100000, 'frame': 3000, 'handshake': 10000, 'layout': 50000, 'records': 10000}
  test(target, find_program('run'),
    args: [meson.current_build_dir() / 'objects', target, '-seed=1', '-runs=@0@'.format(runs)],
    suite: 'fuzz',
    timeout: 300,
  )
endforeach

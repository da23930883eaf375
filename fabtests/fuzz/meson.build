# Only for the compiler's warnings: `run` builds the fuzzers.
static_library('fuzzers', 'address.c', 'frame.c', 'handshake.c', 'layout.c', 'moody.c', 'pipe.c', 'records.c', dependencies: core)

foreach target, runs : {'address': 100000, 'frame': 3000, 'handshake': 10000, 'layout': 50000, 'records': 10000}
  test(target, find_program('run'),
    args: [meson.current_build_dir() / 'objects', target, '-seed=1', '-runs=@0@'.format(runs)],
    suite: 'fuzz',
    timeout: 300,
  )
endforeach

# An order of events that the seeded runs do not reach.  The input is a script for handshake.c and moody.c, so
# a change to their choices changes what it does.
test('a call arrives while two names of a peer are merged', find_program('run'),
  args: [meson.current_build_dir() / 'objects', 'handshake', meson.current_source_dir() / 'inputs/call-during-a-merge'],
  suite: 'fuzz',
  timeout: 300,
)

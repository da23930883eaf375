layout_sample = static_library('layout-sample', 'sample.c', dependencies: example_common)
layout_cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

test('layout commit',
  executable('layout-commit', 'commit.c', dependencies: [core, example_common, layout_cmocka]),
  suite: ['layout', 'unit', 'sanitize'],
)

# Long loops in one thread are dear under ThreadSanitizer, and show it nothing.
layout_sanitize = get_option('b_sanitize') == 'thread' ? [] : 'sanitize'
layout_rounds = get_option('b_sanitize') == 'none' ? '10000' : '2000'

layout_property = executable('layout-property', 'property.c',
  link_with: layout_sample,
  dependencies: [core, example_common, layout_cmocka],
)
test('layout property', layout_property,
  args: ['host', layout_rounds],
  suite: ['layout', 'unit', layout_sanitize],
  timeout: 300,
)

layout_harness = declare_dependency(
  link_with: static_library('layout-post', 'post.c', dependencies: harness.partial_dependency(includes: true, compile_args: true)),
  include_directories: '.',
  dependencies: harness,
)
layout_cases = executable('layout-cases', 'messages.c', 'rma.c', 'side.c', link_with: layout_sample, dependencies: layout_harness)

# The verbs folder runs the same programs in its guest.
on_transport = find_program('on-transport')
layout_transports = []
layout_env = test_env
foreach name : ['shm', 'ucx', 'tcp']
  layout_transports += name in transports ? name : []
endforeach
if 'mpi' in transports
  layout_mpiexec = find_program(import('fs').parent(mpicc.full_path()) / 'mpiexec', required: false)
  if layout_mpiexec.found()
    layout_transports += 'mpi'
    layout_env += {'MPIEXEC': layout_mpiexec.full_path()}
  endif
endif

foreach name : layout_transports
  foreach title, command : {
    'cases': [layout_cases, '--transport', name],
    'example': [layout_pingpong, '--length', '301', '--block', '7', '--stride', '11', '--count', '2', '--iterations', '1'],
    'example with RMA': [layout_pingpong, '--rma', '--iterations', '1'],
  }
    test('layout @0@ on @1@'.format(title, name), on_transport,
      args: [name, command],
      env: layout_env,
      depends: libraries,
      suite: ['layout', name == 'shm' and title == 'cases' ? layout_sanitize : []],
      timeout: 300,
    )
  endforeach
endforeach

test('layout example at 4000 x 4000', on_transport,
  args: ['shm', layout_pingpong, '--length', '4000', '--stride', '4100', '--iterations', '1'],
  env: layout_env,
  suite: 'layout',
  timeout: 300,
)

subdir('far')

if 'mpi' in layout_transports
  # Only for the compiler's warnings: the script builds it for the MPI in use.
  static_library('perf-layout', '../../util/perf-layout/main.c', dependencies: [example_common, mpi])
  test('layout benchmark runs', find_program('../../util/compare-layouts'),
    args: [
      '--build', meson.project_build_root(), '--length', '200', '--rounds', '1', '--volume', '1',
      '--mpi', import('fs').parent(import('fs').parent(mpicc.full_path())),
    ],
    suite: 'layout',
    is_parallel: false,
    priority: alone,
    timeout: 300,
  )
endif

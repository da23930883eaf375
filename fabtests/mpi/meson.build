test('example transport', find_program('example'),
  args: '--tap',
  protocol: 'tap',
  env: script_env,
  suite: ['example', 'conformance'],
  timeout: 600,
)

if 'mpi' not in transports
  subdir_done()
endif
mpiexec = find_program(import('fs').parent(mpicc.full_path()) / 'mpiexec', required: false)
if not mpiexec.found()
  subdir_done()
endif
mpi_env = script_env + {'MPIEXEC': mpiexec.full_path()}

foreach name, mode : conformance_modes
  test('mpi' + name, find_program('conformance'),
    args: ['--tap', mode['args']],
    protocol: 'tap',
    env: mpi_env + mode['env'],
    depends: [libraries, slow_provider, conformance],
    suite: ['mpi', 'conformance'],
    timeout: 600,
  )
endforeach

mpi_node = static_library('mpi-node', 'node.c', 'traffic.c', dependencies: libfabric)
mpi_programs = [
  executable('plain', 'plain.c',
    link_with: mpi_node,
    dependencies: [libfabric, threads, cc.find_library('dl')],
    export_dynamic: true,
  ),
  executable('application', 'application.c', link_with: mpi_node, dependencies: [libfabric, mpi]),
]

test('mpi jobs', find_program('run'),
  protocol: 'tap',
  env: mpi_env,
  depends: [libraries, mpi_programs, faults],
  suite: 'mpi',
  timeout: 600,
)

# The tests and the layout benchmark use these too.
example_include = [public_include, include_directories('common')]
example_deps = [libfabric, threads, cc.find_library('dl')]
example_common = declare_dependency(
  link_with: static_library('example-common',
    files('common/device.c', 'common/matrix.c', 'common/meet.c', 'common/naive.c', 'common/pair.c'),
    include_directories: example_include,
    dependencies: example_deps,
  ),
  include_directories: example_include,
  dependencies: example_deps,
)

device_pingpong = executable('device_pingpong', 'device_pingpong.c', dependencies: example_common)
layout_pingpong = executable('layout_pingpong', 'layout_pingpong.c', dependencies: example_common)
interface_examples = []
foreach name : ['connected_echo', 'triggered_chain']
  interface_examples += executable(name, name + '.c', dependencies: example_common)
endforeach

# MPI starts the one-sided examples.
one_sided_examples = []
if 'mpi' in transports
  team = static_library('team', 'common/team.c', dependencies: [example_common, mpi])
  foreach name : ['all_to_all_write', 'work_stealing', 'threaded_put']
    one_sided_examples += executable(name, name + '.c',
      link_with: team,
      dependencies: [example_common, mpi],
    )
  endforeach
endif

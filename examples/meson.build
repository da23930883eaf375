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

mock_deps = [libfabric.partial_dependency(compile_args: true), cmocka, cc.find_library('dl')]
mock_core = declare_dependency(
  link_with: static_library('mock-core', 'core.c',
    include_directories: public_include,
    dependencies: mock_deps,
  ),
  include_directories: [public_include, include_directories('..')],
  dependencies: mock_deps,
)

flawed = shared_module('weft-flawed', 'flawed.c',
  link_with: static_library('example-renamed', '../../examples/transport/example.c',
    c_args: '-Dweft_transport=sound_transport',
    include_directories: public_include,
    dependencies: libfabric.partial_dependency(compile_args: true),
  ),
  include_directories: public_include,
  dependencies: libfabric.partial_dependency(compile_args: true),
)

test('dispatch', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, flawed, weft_info],
  suite: 'dispatch',
  timeout: 300,
)

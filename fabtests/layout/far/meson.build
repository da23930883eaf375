far_shm = shared_module('weft-shm', 'transport.c',
  link_with: static_library('shm-renamed', shm_sources,
    c_args: '-Dweft_transport=real_transport',
    include_directories: public_include,
    dependencies: [libfabric.partial_dependency(compile_args: true), threads, common, shm_flags],
  ),
  include_directories: public_include,
  dependencies: libfabric.partial_dependency(compile_args: true),
)

test('long payloads to a far reader', find_program('run'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, far_shm, layout_cases, conformance],
  suite: 'layout',
  timeout: 300,
)

registration_cases = executable('registration-cases',
  'cache.c', 'common.c', 'described.c', 'pins.c', 'remap.c', 'warm.c',
  '../faults/process.c',
  link_args: ['-Wl,--export-dynamic-symbol=pins', '-Wl,--export-dynamic-symbol=ibv_*'],
  dependencies: harness,
)

if 'tcp' in transports
  pinning = shared_module('weft-pinning', 'pinning.c',
    include_directories: public_include,
    dependencies: [libfabric.partial_dependency(compile_args: true), threads, cc.find_library('dl')],
  )
  foreach title, command : {
    'counts': [registration_cases, ['warm', 'remap', 'cache', 'pieces', 'descriptor', 'visibility']],
    'conformance': [conformance, ['msg', 'rma', 'protection', 'cancel', 'flush', 'threads']],
  }
    test('registration ' + title, command[0],
      args: ['--tap', '--transport', 'pinning', command[1]],
      protocol: 'tap',
      env: test_env + {
        'FI_WEFT_TRANSPORT_PATH': meson.current_build_dir(),
        'PINNING_BASE': transports['tcp'].full_path(),
      },
      depends: [libraries, pinning],
      suite: ['registration', 'sanitize'],
      timeout: 300,
    )
  endforeach
endif

if cuda_header.found()
  test('descriptors of device memory', registration_cases,
    args: ['--tap', '--transport', 'shm', '--memory', 'cuda', 'described'],
    protocol: 'tap',
    env: stand_in_env,
    depends: [libraries, stand_ins],
    suite: 'registration',
    timeout: 120,
  )
endif

if 'verbs' in transports
  test('registration on RDMA', find_program('run'),
    env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '870'},
    depends: [libraries, registration_cases],
    protocol: 'tap',
    suite: ['registration', 'verbs'],
    priority: 10,
    timeout: 900,
  )
endif

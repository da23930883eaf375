# Found through LD_LIBRARY_PATH, in place of the real libraries.
stand_ins = [shared_library('veo', 'stand_in_veo.c', soversion: 1)]
if cuda_header.found()
  stand_ins += shared_library('cuda', 'driver/context.c', 'driver/memory.c', 'driver/stream.c',
    soversion: 1,
    include_directories: core_include,
    # The kernel reads bytes as wider units.
    c_args: '-fno-strict-aliasing',
    dependencies: [cuda_header, threads],
  )
endif
stand_in_env = layout_env + {'LD_LIBRARY_PATH': meson.current_build_dir()}

memory_cases = executable('memory-cases', 'kinds.c', cuda_header.found() ? ['cuda.c', 'guest.c'] : [], dependencies: [layout_harness, cuda_header])
on_shm = ['--transport', 'shm']
brief = ['--iterations', '1']
on_transport_file = files('../layout/on-transport')[0]

# Each entry is a program, its arguments, and whether it runs under ASan too.
memory_checks = {
  'kinds': [memory_cases, [on_shm, 'kind'], true],
  'opaque conformance': [conformance, [on_shm, '--memory', 'opaque'], false],
  'opaque layouts': [layout_cases, [on_shm, '--memory', 'opaque'], false],
  'opaque property': [layout_property, ['opaque', '2000'], false],
  'Vector Engine stand-in': [conformance, [on_shm, '--memory', 've', 'msg'], false],
  'Vector Engine stand-in example': [on_transport_file, ['shm', device_pingpong, brief, '--memory', 've'], false],
}
foreach name : layout_transports
  memory_checks += {
    'opaque example on ' + name: [on_transport_file, [name, device_pingpong, brief, '--memory', 'opaque'], false],
    'opaque layout example on ' + name: [on_transport_file, [name, layout_pingpong, brief, '--memory', 'opaque', '--rma'], false],
  }
endforeach

# These run on the stand-in, and again on a GPU if there is one.
cuda_checks = {
  'cases': [memory_cases, [on_shm, '--memory', 'cuda', 'cuda', '--exclude', 'cuda.transport_*'], true],
  'conformance': [conformance, [on_shm, '--memory', 'cuda', 'msg.expected', 'rma.sizes', 'atomic'], false],
  'layouts': [layout_cases, [on_shm, '--memory', 'cuda'], false],
  'property': [layout_property, ['cuda', '2000'], false],
  'layout example': [on_transport_file, ['shm', layout_pingpong, brief, '--memory', 'cuda'], false],
}
foreach name : layout_transports
  cuda_checks += {'example on ' + name: [on_transport_file, [name, device_pingpong, brief], false]}
endforeach

foreach title, check : cuda_header.found() ? cuda_checks : {}
  memory_checks += {'CUDA stand-in ' + title: check}
  test('GPU ' + title, find_program('with-gpu'),
    args: [device_pingpong, check[0], check[1]],
    env: layout_env,
    suite: ['memory', 'gpu'],
    timeout: 900,
  )
endforeach

foreach title, check : memory_checks
  test(title, check[0],
    args: check[1],
    env: stand_in_env,
    depends: [libraries, stand_ins],
    suite: ['memory', check[2] ? layout_sanitize : []],
    timeout: 600,
  )
endforeach

if cuda_header.found()
  test('CUDA stand-in getinfo', getinfo,
    args: ['caps', 'consumers'],
    env: stand_in_env + {'FI_WEFT_TRANSPORT': 'shm'},
    depends: [libraries, stand_ins],
    suite: 'memory',
    timeout: 300,
  )

  gpudirect_cases = executable('gpudirect-cases', 'gpudirect.c', 'stand_in_verbs.c',
    link_args: '-Wl,--export-dynamic-symbol=ibv_*',
    dependencies: [layout_harness, cuda_header, cc.find_library('dl')],
  )
  if 'verbs' in transports
    test('GPUDirect RDMA with stand-ins', find_program('gpudirect'),
      env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '570'},
      depends: [libraries, stand_ins, gpudirect_cases],
      protocol: 'tap',
      suite: ['memory', 'verbs'],
      timeout: 600,
    )
  endif

  if 'mpi' in layout_transports
    stand_in_mpi = shared_module('cuda-aware-mpi', 'stand_in_mpi.c', dependencies: mpi)
    test('CUDA-aware MPI stand-in', find_program('cuda-aware-mpi'),
      env: script_env + {'MPIEXEC': layout_env['MPIEXEC']},
      depends: [libraries, stand_ins, stand_in_mpi, device_pingpong],
      protocol: 'tap',
      suite: ['memory', 'mpi'],
      timeout: 300,
    )
  endif

  direct = shared_module('weft-direct', 'direct.c',
    include_directories: public_include,
    dependencies: [libfabric.partial_dependency(compile_args: true), cc.find_library('dl')],
  )
  test('CUDA stand-in on a transport that reaches it', memory_cases,
    args: ['--transport', 'direct', '--memory', 'cuda', '--threading', 'domain', '--progress', 'manual', 'cuda.transport_*'],
    env: stand_in_env + {
      'FI_WEFT_TRANSPORT_PATH': meson.current_build_dir(),
      'FI_WEFT_SHM_BULK': 'copy',
      'DIRECT_BASE': transports['shm'].full_path(),
    },
    depends: [stand_ins, direct],
    suite: 'memory',
    timeout: 120,
  )
endif

# Found through LD_LIBRARY_PATH, in place of the real libraries.
stand_ins = [shared_library('veo', 'stand_in_veo.c', soversion: 1)]
if cuda_header.found()
  stand_ins += shared_library('cuda', 'stand_in_cuda.c',
    soversion: 1,
    include_directories: core_include,
    # The kernel reads bytes as wider units.
    c_args: '-fno-strict-aliasing',
    dependencies: [cuda_header, threads],
  )
endif
stand_in_env = layout_env + {'LD_LIBRARY_PATH': meson.current_build_dir()}

memory_cases = executable('memory-cases', 'cuda.c', 'kinds.c', dependencies: layout_harness)
test('memory kinds', memory_cases,
  args: ['--tap', '--transport', 'shm', 'kind'],
  protocol: 'tap',
  env: test_env,
  suite: ['memory', 'sanitize'],
  timeout: 300,
)

# For each kind, the groups of the conformance suite that it runs.
memory_kinds = {'opaque': [], 've': ['msg']}
if cuda_header.found()
  memory_kinds += {'cuda': ['msg', 'rma', 'atomic']}
endif

foreach kind, groups : memory_kinds
  checks = {
    'conformance': [conformance, '--transport', 'shm', '--memory', kind, groups],
    'layout property': [layout_property, kind, '2000'],
  }
  if kind != 've'
    checks += {'layouts': [layout_cases, '--transport', 'shm', '--memory', kind]}
  endif
  if kind == 'cuda'
    checks += {'cases': [memory_cases, '--transport', 'shm', '--memory', kind, 'cuda']}
  endif
  foreach title, command : checks
    arguments = []
    foreach i : range(1, command.length())
      arguments += [command[i]]
    endforeach
    test('@0@ memory: @1@'.format(kind, title), command[0],
      args: arguments,
      env: stand_in_env,
      depends: stand_ins,
      suite: 'memory',
      timeout: 600,
    )
  endforeach
endforeach

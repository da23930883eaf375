perf_programs = [weft_perf, get_variable('weft_perf_mpi', [])]

foreach tool, programs : {'info': weft_info, 'perf': perf_programs}
  test('weft-' + tool, find_program(tool),
    protocol: 'tap',
    env: script_env,
    depends: [libraries, flawed, programs],
    suite: 'tools',
    timeout: 600,
  )
endforeach

test('weft-info on two hosts', find_program('info-hosts'),
  protocol: 'tap',
  env: script_env,
  depends: [libraries, flawed, weft_info],
  suite: 'tools',
  timeout: 180,
)

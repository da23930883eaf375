foreach tool, program : {'info': weft_info, 'perf': weft_perf}
  test('weft-' + tool, find_program(tool),
    protocol: 'tap',
    env: script_env,
    depends: [libraries, flawed, program],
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

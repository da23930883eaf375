foreach tool, program : {'info': weft_info, 'perf': weft_perf}
  test('weft-' + tool, find_program(tool),
    protocol: 'tap',
    env: script_env,
    depends: [libraries, flawed, program],
    suite: 'tools',
    timeout: 600,
  )
endforeach

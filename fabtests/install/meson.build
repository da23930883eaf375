foreach name : ['interface', 'run']
  test(name == 'run' ? 'installation' : name, find_program(name),
    protocol: 'tap',
    env: script_env,
    depends: libraries,
    suite: 'install',
    priority: 5,
    timeout: 900,
  )
endforeach

if one_sided_examples.length() == 0
  subdir_done()
endif

foreach name : ['shm', 'ucx', 'tcp', 'mpi']
  if name in transports
    test('examples on ' + name, find_program('../faults/isolated'),
      args: [files('run'), name],
      protocol: 'tap',
      env: script_env,
      depends: [libraries, one_sided_examples, interface_examples],
      suite: 'examples',
      timeout: 400,
    )
  endif
endforeach

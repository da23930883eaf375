# valgrind cannot run a sanitized program.
if cc.has_header('valgrind/callgrind.h') and get_option('b_sanitize') == 'none'
  test('scaling', find_program('run'),
    args: executable('work', 'work.c', '../faults/bare.c',
      include_directories: [public_include, '../harness'],
      dependencies: libfabric,
    ),
    env: test_env,
    depends: libraries,
    suite: 'scaling',
    timeout: 300,
  )
endif

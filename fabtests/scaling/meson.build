# valgrind cannot run a sanitized program.
can_count = cc.has_header('valgrind/callgrind.h') and get_option('b_sanitize') == 'none'
# Exact counts describe an optimised build with no assertions.
counts_are_exact = can_count and get_option('b_ndebug') == 'true' and get_option('optimization') in ['2', '3']

counted = declare_dependency(
  sources: files('counted.c', '../faults/bare.c'),
  include_directories: [public_include, '../harness'],
  link_args: '-Wl,--export-dynamic-symbol=epoll_wait',
  dependencies: libfabric,
)

if can_count
  test('scaling', find_program('run'),
    args: executable('work', 'work.c', dependencies: counted),
    env: test_env,
    depends: libraries,
    suite: 'scaling',
    timeout: 300,
  )
endif

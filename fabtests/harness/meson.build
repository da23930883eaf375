harness = declare_dependency(
  link_whole: static_library('harness',
    files(
      'buffer.c', 'connection.c', 'event.c', 'forked.c', 'group.c', 'job.c', 'launched.c',
      'main.c', 'node.c', 'op.c', 'post.c', 'startup.c', 'stats.c', 'test.c',
    ),
    dependencies: example_common,
  ),
  include_directories: '.',
  dependencies: example_common,
)

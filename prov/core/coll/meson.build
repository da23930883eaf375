core_sources += files(
  'group.c',
  'news.c',
  'reduce.c',
  'run.c',
  'schedule.c',
  'team.c',
)

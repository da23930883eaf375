core_sources += files(
  'group.c',
  'reduce.c',
  'run.c',
  'schedule.c',
  'team.c',
)

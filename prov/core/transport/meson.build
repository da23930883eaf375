core_sources += files(
  'nic.c',
  'nic_scan.c',
  'numa.c',
  'pd.c',
  'registry.c',
  'route.c',
  'selection.c',
  'spelling.c',
  'sysfs.c',
)

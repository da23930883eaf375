# The provider's folder as seen from the program's, so that both may move.
prefix_from_bindir = '.'
foreach part : get_option('bindir').split('/')
  prefix_from_bindir = prefix_from_bindir / '..'
endforeach

weft_info = executable('weft-info',
  'attempt.c', 'check.c', 'children.c', 'fields.c', 'hardware.c', 'hosts.c', 'link.c', 'main.c', 'meeting.c',
  'options.c', 'path.c', 'print.c', 'probe.c', 'side.c', 'survey.c', 'traffic.c', 'trial.c',
  '../../examples/common/device.c', '../../examples/common/pair.c',
  include_directories: '../../examples/common',
  c_args: [
    '-DPROVIDER_WHEN_BUILT="../../prov"',
    '-DPROVIDER_WHEN_INSTALLED="@0@"'.format(prefix_from_bindir / get_option('libdir') / 'libfabric'),
  ],
  dependencies: [core, dial, quote],
  install: true,
)

project('weft', 'c',
  version: '0.1.0',
  meson_version: '>=1.0.1',
  default_options: [
    'c_std=c11',
    'buildtype=debugoptimized',
    'b_ndebug=true',
    'warning_level=2',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  # Most slots of libfabric's tables pass arguments that a provider ignores.
  '-Wno-unused-parameter',
  '-Wshadow', '-Wvla', '-Wundef', '-Wformat=2', '-Wpointer-arith',
  '-Wstrict-prototypes', '-Wmissing-prototypes',
  language: 'c',
)

libfabric = dependency('libfabric', version: '>=1.17')
threads = dependency('threads')
public_include = include_directories('include')
transport_dir = get_option('libdir') / 'weft'

install_subdir('include/weft', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  name: 'weft',
  description: 'Headers for extensions and transports of the Weft libfabric provider',
  requires: 'libfabric',
  subdirs: '.',
  variables: {
    'providerdir': '${prefix}' / get_option('libdir') / 'libfabric',
    'transportdir': '${prefix}' / transport_dir,
  },
)

subdir('prov')
subdir('util')
subdir('examples')
subdir('fabtests')
subdir('docs')

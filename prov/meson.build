# The provider and its transports are all built into this one folder, where the
# provider finds them as it finds libdir/weft/ once installed.
provider_dir = meson.current_build_dir()

# Neighbouring words are stored one by one and read back soon.  A vector load
# of two would wait for both stores, which costs 8% of the put rate on Zen 3.
by_words = declare_dependency(compile_args: cc.get_supported_arguments('-fno-tree-slp-vectorize'))

# Prefetching for a write, which older x86 processors ignore.  On Zen 3 it takes
# 10% off 8-byte latency, and adds 27% to the rate with the cores apart.
write_prefetch = declare_dependency(compile_args: cc.get_supported_arguments('-mprfchw'))

subdir('common')

# Each transport's folder sets `skipped` to a reason, or `sources` and `deps`.
transports = {}
foreach name : ['shm', 'verbs', 'ucx', 'tcp', 'mpi']
  skipped = ''
  sources = []
  deps = []
  subdir(name)
  if skipped == ''
    transports += {
      name: shared_module('weft-' + name, sources,
        include_directories: public_include,
        dependencies: [libfabric.partial_dependency(compile_args: true), threads, common, deps],
        gnu_symbol_visibility: 'hidden',
        install: true,
        install_dir: transport_dir,
      ),
    }
  endif
  summary(name, skipped == '' ? 'built' : 'skipped: ' + skipped, section: 'Transports')
endforeach

subdir('core')

# Exit handlers and the service thread outlive libfabric's dlclose.
provider_link_args = '-Wl,-z,nodelete'
provider = shared_module('weft-fi', provider_sources,
  dependencies: core,
  gnu_symbol_visibility: 'hidden',
  link_args: provider_link_args,
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
)

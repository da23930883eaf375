# Everything below libfabric's objects, which weft-info and the tests link too.
core_sources = []
provider_sources = []
subdir('base')
subdir('memory')
subdir('transport')
subdir('cm')
subdir('rail')
subdir('ep')
subdir('rndv')
subdir('msg')
subdir('rma')
subdir('coll')
subdir('fabric')

cc.has_header('uthash.h', required: true)
core_include = [public_include, include_directories('.')]
core_deps = [libfabric, threads, common, by_words, write_prefetch, cuda_header, cc.find_library('dl'), cc.find_library('m')]
core = declare_dependency(
  link_with: static_library('weft-core', core_sources,
    include_directories: core_include,
    dependencies: core_deps,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: core_include,
  dependencies: core_deps,
)

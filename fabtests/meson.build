if get_option('tests').disabled()
  subdir_done()
endif

subdir('harness')
subdir('conformance')

conformance = executable('weft-conformance', conformance_sources,
  dependencies: harness,
  install: true,
)

# The rest needs the packages of `util/setup --tests`.
cmocka = dependency('cmocka', required: get_option('tests'))
summary('tests', cmocka.found() ? 'built' : 'skipped: no cmocka', section: 'Tests')
if not cmocka.found()
  subdir_done()
endif

test_env = {'FI_PROVIDER_PATH': provider_dir, 'FI_WEFT_IFACE': 'lo'}
script_env = {'WEFT_TEST_BUILD': meson.project_build_root()}
libraries = [provider]
foreach name, transport : transports
  libraries += transport
endforeach

# The defaults, and the settings of a tuned MPI.  The folders of the other
# transports run the same program.
foreach name, options : {
  'shm': [],
  'shm-one-thread': ['--threading', 'domain', '--progress', 'manual'],
}
  test(name, conformance,
    args: ['--tap', '--transport', 'shm', options],
    protocol: 'tap',
    env: test_env,
    depends: libraries,
    suite: ['shm', 'conformance', 'sanitize'],
    timeout: 600,
  )
endforeach

subdir('faults')
subdir('unit')
subdir('scaling')
subdir('model')
subdir('fuzz')
subdir('shm')
subdir('ucx')
subdir('getinfo')
subdir('dispatch')
subdir('stock')
subdir('tools')
subdir('install')
subdir('layout')
subdir('memory')
subdir('mpi')
subdir('examples')
subdir('middleware')
subdir('verbs')

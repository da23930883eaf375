if get_option('tests').disabled() and not get_option('conformance')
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

# The priority of a test that runs alone.  Later it would wait for the others.
alone = 100

subdir('mock')
subdir('scaling')
subdir('fast')

# The folders of the other transports run the same program.
foreach name, mode : conformance_modes
  slow = 'WEFT_TEST_NO_FAST_PATHS' in mode['env']
  test('shm' + name, conformance,
    args: ['--tap', '--transport', 'shm', mode['args']],
    protocol: 'tap',
    env: test_env + mode['env'],
    depends: [libraries, slow ? slow_provider : []],
    suite: ['shm', 'conformance', slow ? [] : 'sanitize', name.endswith('manual progress') ? 'races-only' : []],
    timeout: 600,
  )
endforeach

subdir('faults')
subdir('unit')
subdir('model')
subdir('fuzz')
subdir('shm')
subdir('tcp')
subdir('network')
subdir('ucx')
subdir('getinfo')
subdir('dispatch')
subdir('stock')
subdir('tools')
subdir('install')
subdir('release')
subdir('layout')
subdir('memory')
subdir('mpi')
subdir('examples')
subdir('middleware')
subdir('verbs')
subdir('nics')
subdir('rails')
subdir('registration')
subdir('sharing')

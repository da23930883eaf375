if get_option('tests').disabled()
  subdir_done()
endif

subdir('harness')
subdir('conformance')

conformance = executable('weft-conformance', conformance_sources,
  dependencies: harness,
  install: true,
)

test_env = {'FI_PROVIDER_PATH': provider_dir, 'FI_WEFT_IFACE': 'lo'}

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
    suite: ['conformance', 'sanitize'],
    timeout: 600,
  )
endforeach

subdir('faults')
subdir('unit')
subdir('model')
subdir('fuzz')
subdir('shm')

# The provider without its fast paths.  It keeps its assertions, so it also
# checks what those paths would rely on.
slow_provider = shared_module('weft-fi', core_sources, provider_sources,
  c_args: ['-DWEFT_FAST_OFF=WEFT_FAST_ALL', '-UNDEBUG'],
  override_options: ['optimization=1', 'debug=false'],
  include_directories: core_include,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  link_args: provider_link_args,
)

# Each transport runs the conformance suite in each of these modes: by default,
# with manual progress under FI_THREAD_DOMAIN, and without the fast paths.
conformance_modes = {
  '': {'args': [], 'env': {}},
  ' with manual progress': {'args': ['--threading', 'domain', '--progress', 'manual'], 'env': {}},
  ' without fast paths': {
    'args': [],
    'env': {
      'FI_PROVIDER_PATH': meson.current_build_dir(),
      'FI_WEFT_TRANSPORT_PATH': provider_dir,
      # For scripts, which set the two above themselves.
      'WEFT_TEST_NO_FAST_PATHS': '1',
    },
  },
}

if counts_are_exact
  test('fast paths', find_program('run'),
    protocol: 'tap',
    env: script_env,
    depends: [libraries, slow_provider, executable('count', 'count.c', dependencies: counted)],
    suite: 'fast',
    timeout: 300,
  )
endif

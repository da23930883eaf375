if 'verbs' not in transports
  subdir_done()
endif

# The spy's functions stand in for those of libibverbs, which it must link.
verbs_spy = declare_dependency(
  sources: files('spy.c'),
  dependencies: ibverbs.partial_dependency(compile_args: true),
  link_args: ['-rdynamic', '-Wl,--push-state,--no-as-needed,-libverbs,--pop-state', '-ldl'],
)

verbs_needs = [
  libraries,
  slow_provider,
  conformance,
  faults,
  weft_info,
  layout_cases,
  device_pingpong,
  layout_pingpong,
  one_sided_examples,
  interface_examples,
  executable('cases', 'cases.c', dependencies: [harness, verbs_spy]),
  # With its assertions, which catch the overruns that Soft-RoCE forgives.
  shared_module('asserting', verbs_sources,
    c_args: '-UNDEBUG',
    include_directories: public_include,
    dependencies: [common, ibverbs, libfabric.partial_dependency(compile_args: true)],
  ),
  executable('scale', 'scale.c', dependencies: [harness, verbs_spy]),
]

verbs_fixture = static_library('fixture', 'fixture.c', 'target.c',
  dependencies: [mock_core, ibverbs],
)
foreach name : ['queues', 'flow', 'transfers', 'domain']
  verbs_needs += executable(name, name + '.c',
    link_with: verbs_fixture,
    dependencies: [mock_core, verbs_spy, dependency('threads')],
  )
endforeach

verbs_open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if verbs_open_mpi.found()
  verbs_needs += executable('ring', 'ring.c', dependencies: verbs_open_mpi)
endif

if counts_are_exact
  verbs_needs += executable('count', 'count.c', dependencies: counted)
endif

# Each is one boot of the guest.  Processes that poll on two virtual CPUs crawl
# when the host is busy, so a guest has one.
foreach name, boot : {
  'conformance': {'cases': ['most_of_conformance']},
  'manual': {'cases': ['manual_progress']},
  'slow-paths': {'cases': ['data_paths'], 'env': {'WEFT_TEST_NO_FAST_PATHS': '1'}},
  'transport': {'cases': ['queues', 'flow', 'transfers', 'domain', 'incast', 'scale', 'cost']},
  'programs': {'cases': [
    'errors', 'faults', 'fi_pingpong', 'open_mpi', 'examples',
    'layouts', 'instructions',
    'usual_memlock', 'tight_memlock', 'low_memlock', 'settings',
  ]},
  'linux-6.12': {
    'cases': [
      'domain', 'short_set', 'mixed_with_shm', 'lost_arp', 'packet_loss', 'late_answers',
      'no_device', 'port_down',
    ],
    'env': {
      'WEFT_TEST_GUEST': '1',
      'WITH_RXE_KERNEL': 'linux-image-6.12-amd64',
      'WITH_RXE_DEVICES': '2',
    },
  },
}
  test('verbs-' + name, find_program('run'),
    args: boot['cases'],
    env: script_env + {'WITH_RXE_CPUS': '1', 'WITH_RXE_TIMEOUT': '870'} + boot.get('env', {}),
    depends: verbs_needs,
    protocol: 'tap',
    suite: 'verbs',
    priority: 10,
    timeout: 900,
  )
endforeach

# These ask for IPv4 addresses.
ipv4_cases = ['-x', 'av.node_and_service_as_sockaddr', '-x', 'av.own_text_of_a_socket_address']

foreach name, mode : conformance_modes
  slow = 'WEFT_TEST_NO_FAST_PATHS' in mode['env']
  foreach family, iface : name == '' ? {'': 'lo', ' on IPv6': '::1'} : {'': 'lo'}
    test('tcp' + family + name, isolated,
      args: [conformance, '--tap', '--transport', 'tcp', mode['args'], family == '' ? [] : ipv4_cases],
      protocol: 'tap',
      env: test_env + mode['env'] + {'FI_WEFT_IFACE': iface},
      depends: [libraries, slow ? slow_provider : []],
      suite: ['tcp', 'conformance', name + family == '' ? 'sanitize' : []],
      timeout: 600,
    )
  endforeach
endforeach

# The transport must find the program's socket calls, which count.
test('tcp transport',
  executable('tcp-contract', 'contract.c', 'fixture.c', dependencies: [mock_core, threads], export_dynamic: true),
  args: transports['tcp'],
  suite: ['tcp', 'sanitize'],
  timeout: 120,
)

if get_option('b_sanitize') == 'none'
  test('tcp system calls', isolated,
    args: files('system-calls'),
    protocol: 'tap',
    env: script_env,
    depends: [libraries, executable('traffic', 'traffic.c', dependencies: harness)],
    suite: 'tcp',
    timeout: 300,
  )
endif

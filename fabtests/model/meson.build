test('biased lock', find_program('check'),
  args: [files('lock.pml'), 'NO_HEAVY_BARRIER', 'NO_RELEASE', 'NO_ACQUIRE', 'ONE_FLAG'],
  suite: 'model',
  timeout: 120,
)

scdoc = find_program('scdoc', native: true, required: get_option('man'))
summary('man pages', scdoc.found() ? 'built' : 'skipped: no scdoc', section: 'Documentation')
if not scdoc.found()
  subdir_done()
endif

foreach page : ['fi_weft.7', 'weft-info.1', 'weft-perf.1']
  custom_target(page,
    input: 'man' / page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach

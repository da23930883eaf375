# The first mpicc on the PATH picks the library.  Every vendor's answers -show;
# Meson's own MPI lookup knows only Open MPI's and Intel's.
mpicc = find_program('mpicc', required: get_option('mpi'))
mpi_compile_args = []
mpi_link_args = []
if mpicc.found()
  foreach word : run_command(mpicc, '-show', check: false).stdout().split()
    if word.startswith('-I')
      mpi_compile_args += '-isystem' + word.substring(2)
    elif word.startswith('-L')
      mpi_link_args += [word, '-Wl,-rpath,' + word.substring(2)]
    elif word.startswith('-l') or word.startswith('-Wl,')
      mpi_link_args += word
    endif
  endforeach
endif

if get_option('mpi').disabled()
  skipped = 'disabled by -Dmpi'
elif not mpicc.found()
  skipped = 'no mpicc on the PATH (Debian: libopenmpi-dev)'
elif not cc.has_header('mpi.h', args: mpi_compile_args, required: get_option('mpi'))
  skipped = 'mpicc has no mpi.h (Debian: libopenmpi-dev)'
else
  mpi = declare_dependency(compile_args: mpi_compile_args, link_args: mpi_link_args)
  deps = [mpi, cc.find_library('dl')]
  sources = files(
    'conn.c',
    'dial.c',
    'frame.c',
    'job.c',
    'library.c',
    'lock.c',
    'drain_thread.c',
    'stream.c',
    'transfer.c',
    'transport.c',
    'window.c',
    'world.c',
  )
endif

# Only the toolkit's header and compiler are used: the driver is opened at run
# time.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
cuda_header = dependency('', required: false)
if nvcc.found()
  # nvcc may be a wrapper far from its toolkit, so it is asked where that is.
  cuda_bin = ''
  cuda_flags = []
  nvcc_plan = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: false).stderr()
  foreach line : nvcc_plan.split('\n')
    if line.startswith('#$ _HERE_=')
      cuda_bin = line.replace('#$ _HERE_=', '')
    elif line.startswith('#$ INCLUDES="-I')
      cuda_flags = ['-idirafter', line.split('"')[1].substring(2)]
    endif
  endforeach
  cuda_version = cc.get_define('CUDA_VERSION', prefix: '#if __has_include(<cuda.h>)\n#include <cuda.h>\n#endif', args: cuda_flags)
  bin2c = find_program(cuda_bin / 'bin2c', 'bin2c', required: get_option('cuda'))
  if bin2c.found() and cuda_version != '' and cuda_version.to_int() >= 12010
    cuda_header = declare_dependency(compile_args: cuda_flags)
  elif get_option('cuda').enabled()
    error('CUDA memory needs version 12.1 or later of the toolkit, with cuda.h')
  endif
endif

if cuda_header.found()
  # A cubin runs on every GPU of its major version, so all-major covers all that
  # the toolkit knows.  It adds PTX for later ones.
  cuda_fatbin = custom_target('kernel.fatbin',
    input: 'kernel.cu',
    output: 'kernel.fatbin',
    depend_files: ['kernel.h', '../shape.h'],
    command: [
      nvcc, '--fatbin', '-arch=all-major', '--allow-unsupported-compiler', '-Wno-deprecated-gpu-targets',
      '-o', '@OUTPUT@', '@INPUT@',
    ],
  )
  core_sources += custom_target('kernel_fatbin.h',
    input: cuda_fatbin,
    output: 'kernel_fatbin.h',
    command: [bin2c, '--static', '--const', '--type', 'longlong', '--name', 'weft_kernel_fatbin', '@INPUT@'],
    capture: true,
  )
  core_sources += files('closer.c', 'context.c', 'driver.c', 'gpu.c', 'gpudirect.c', 'ipc.c', 'launch.c')
else
  core_sources += files('../cuda_absent.c')
endif
summary('CUDA', cuda_header.found() ? 'built' : 'skipped: no toolkit of version 12.1 or later', section: 'Memory')

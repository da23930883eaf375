# Only the toolkit's header and compiler are used: the driver is opened at run
# time.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
cuda_header = dependency('', required: false)
if nvcc.found()
  fs = import('fs')
  cuda_bin = fs.parent(nvcc.full_path())
  cuda_flags = ['-idirafter', fs.parent(cuda_bin) / 'include']
  cuda_version = cc.get_define('CUDA_VERSION', prefix: '#if __has_include(<cuda.h>)\n#include <cuda.h>\n#endif', args: cuda_flags)
  bin2c = find_program(cuda_bin / 'bin2c', 'bin2c', required: get_option('cuda'))
  if bin2c.found() and cuda_version != '' and cuda_version.to_int() >= 12010
    cuda_header = declare_dependency(compile_args: cuda_flags)
  elif get_option('cuda').enabled()
    error('CUDA memory needs version 12.1 or later of the toolkit, with cuda.h')
  endif
endif

if cuda_header.found()
  cuda_ptx = custom_target('kernel.ptx',
    input: 'kernel.cu',
    output: 'kernel.ptx',
    depend_files: ['kernel.h', '../shape.h'],
    command: [
      nvcc, '--ptx', '--allow-unsupported-compiler', '-o', '@OUTPUT@', '@INPUT@',
      cuda_version.to_int() >= 13000 ? '-arch=compute_75' : '-arch=compute_70',
    ],
  )
  core_sources += custom_target('kernel_ptx.h',
    input: cuda_ptx,
    output: 'kernel_ptx.h',
    command: [bin2c, '--static', '--const', '--padd', '0', '--name', 'weft_kernel_ptx', '@INPUT@'],
    capture: true,
  )
  core_sources += files('context.c', 'driver.c', 'gpu.c', 'gpudirect.c', 'ipc.c')
else
  core_sources += files('../cuda_absent.c')
endif
summary('CUDA', cuda_header.found() ? 'built' : 'skipped: no toolkit of version 12.1 or later', section: 'Memory')

/* Compiled to PTX, which the driver compiles for the GPU at hand. */
#include "kernel.h"

extern "C" __global__ void __launch_bounds__(WEFT_KERNEL_THREADS, 4)
	weft_pack(const __grid_constant__ struct weft_kernel_job job)
{
	weft_kernel_thread(&job,
			   (uint64_t)blockIdx.x * blockDim.x + threadIdx.x);
}

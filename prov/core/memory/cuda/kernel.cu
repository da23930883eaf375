/* Compiled to a cubin for each family of GPUs, and to PTX for later ones. */
#include "kernel.h"

extern "C" __global__ void __launch_bounds__(WEFT_KERNEL_THREADS)
	weft_copy(const __grid_constant__ struct weft_kernel_job job)
{
	weft_kernel_thread(&job,
			   (uint64_t)blockIdx.x * blockDim.x + threadIdx.x);
}

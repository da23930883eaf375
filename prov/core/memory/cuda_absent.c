/* A build without the CUDA toolkit never has a struct weft_cuda. */
#include "memory/cuda.h"

struct weft_cuda *weft_cuda_open(void)
{
	return NULL;
}

const char *weft_cuda_absence(void)
{
	return "Weft was built without the CUDA toolkit; put nvcc on the PATH "
	       "and build it again";
}

const char *weft_cuda_probe(void)
{
	return weft_cuda_absence();
}

void weft_cuda_close(struct weft_cuda *cuda)
{
}

int weft_cuda_find(struct weft_cuda *cuda, const void *memory,
		   struct weft_kind **kind)
{
	return 0;
}

void weft_cuda_prepare(struct weft_cuda *cuda)
{
}

void weft_cuda_set_loopback(struct weft_cuda *cuda,
			    const struct weft_loopback *loopback)
{
}

int weft_cuda_try(size_t size, int (*trial)(void *context, void *memory),
		  void *context)
{
	return -FI_ENOSYS;
}

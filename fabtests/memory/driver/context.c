/* The device and its one context. */
#include <pthread.h>
#include <sys/mman.h>

#include "driver.h"

struct stand_in stand_in;
int arena = -1;
_Thread_local int pushed;
_Thread_local CUstreamCaptureMode capture_mode;
unsigned int context_flags;
char the_only;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

int lock(void)
{
	pthread_mutex_lock(&mutex);
	stand_in.calls++;
	return 0;
}

void unlock(const int *unused)
{
	pthread_mutex_unlock(&mutex);
}

CUresult cuInit(unsigned int Flags)
{
	LOCK();
	if (arena < 0 && !getenv("STAND_IN_NO_GPU"))
		arena = memfd_create("stand-in-gpu", MFD_CLOEXEC);
	return arena < 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
	*pStr = "refused by the stand-in";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	LOCK();
	*count = arena >= 0;
	return arena < 0 ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	LOCK();
	*pctx = pushed ? (CUcontext)&the_only : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned int *flags)
{
	ENTER();
	*flags = context_flags;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned int flags)
{
	ENTER();
	context_flags = flags;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	LOCK();
	*pctx = (CUcontext)&the_only;
	stand_in.objects++;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int *flags,
				    int *active)
{
	LOCK();
	*flags = 0;
	*active = !stand_in.inactive;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
	LOCK();
	stand_in.objects--;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
	LOCK();
	*ctxId = 1;
	return ctx ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	LOCK();
	/* Only a caller that forgot to pop gets here with one pushed. */
	if (ctx != (CUcontext)&the_only || pushed++)
		abort();
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	if (!pushed--)
		abort();
	*pctx = (CUcontext)&the_only;
	return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode old = capture_mode;

	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

/* The CUDA driver, loaded with dlopen. */
#ifndef WEFT_MEMORY_CUDA_DRIVER_H
#define WEFT_MEMORY_CUDA_DRIVER_H

#include <cuda.h>

#include "base/common.h"

/* cuda.h turns some of these names into those of later versions. */
#define WEFT_CUDA_CALLS(X)                                                     \
	X(cuCtxGetCurrent)                                                     \
	X(cuCtxGetFlags)                                                       \
	X(cuCtxGetId)                                                          \
	X(cuCtxPopCurrent)                                                     \
	X(cuCtxPushCurrent)                                                    \
	X(cuCtxSetFlags)                                                       \
	X(cuDeviceGet)                                                         \
	X(cuDeviceGetCount)                                                    \
	X(cuDevicePrimaryCtxGetState)                                          \
	X(cuDevicePrimaryCtxRelease)                                           \
	X(cuDevicePrimaryCtxRetain)                                            \
	X(cuGetErrorString)                                                    \
	X(cuInit)                                                              \
	X(cuIpcCloseMemHandle)                                                 \
	X(cuIpcGetMemHandle)                                                   \
	X(cuIpcOpenMemHandle)                                                  \
	X(cuLaunchKernel)                                                      \
	X(cuMemAlloc)                                                          \
	X(cuMemAllocAsync)                                                     \
	X(cuMemFree)                                                           \
	X(cuMemFreeAsync)                                                      \
	X(cuMemFreeHost)                                                       \
	X(cuMemGetAddressRange)                                                \
	X(cuMemGetHandleForAddressRange)                                       \
	X(cuMemHostAlloc)                                                      \
	X(cuMemcpyAsync)                                                       \
	X(cuModuleGetFunction)                                                 \
	X(cuModuleLoadData)                                                    \
	X(cuModuleUnload)                                                      \
	X(cuPointerGetAttributes)                                              \
	X(cuPointerSetAttribute)                                               \
	X(cuStreamCreate)                                                      \
	X(cuStreamDestroy)                                                     \
	X(cuStreamIsCapturing)                                                 \
	X(cuStreamSynchronize)                                                 \
	X(cuThreadExchangeStreamCaptureMode)

#define WEFT_CUDA_MEMBER(name) __typeof__(name) *(name);
extern struct weft_driver {
	WEFT_CUDA_CALLS(WEFT_CUDA_MEMBER)
} weft_driver;

/* Fills in weft_driver.  Initialising CUDA is left to the application. */
bool weft_driver_load(void);
/* Logs a failure, and returns 0 or a negative code. */
int weft_driver_status(const char *call, CUresult result);
#define WEFT_CUDA(call, ...)                                                   \
	weft_driver_status(#call, weft_driver.call(__VA_ARGS__))

#endif

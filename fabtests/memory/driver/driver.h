/*
 * A libcuda.so.1 with no GPU behind it.  It checks the rules of the driver API
 * and nothing about hardware:
 *
 *  - Device pointers have a bit set that makes a direct access crash.
 *  - Queued work happens only when its stream is synchronised.
 *  - So do cuMemcpy and cuMemsetD8 on the default stream, unless SYNC_MEMOPS is
 *    set on their memory or their context.
 *  - Calls fail without a current context, and copies outside an allocation.
 *  - While `busy`, calls that may wait for a running kernel fail, and closing
 *    an IPC handle does wait.  While `capturing`, unsafe calls fail.
 *  - The kernel is Weft's own, run thread by thread on the CPU.
 *
 * Device memory is ranges of one file, which another process maps for IPC.
 */
#ifndef STAND_IN_DRIVER_H
#define STAND_IN_DRIVER_H

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <cuda.h>

#include "../stand_in.h"

extern struct stand_in stand_in;

#pragma GCC visibility push(hidden)

enum origin {
	OWN,
	PINNED,
	MAPPED
};

struct range {
	CUdeviceptr base;
	size_t size;
	enum origin origin;
	bool synced;
	struct identity {
		int pid, fd;
		size_t offset, size;
	} identity;
	LIST_ENTRY(range) link;
};

extern int arena; /* the file, or -1 before cuInit */
extern _Thread_local int pushed;
extern _Thread_local CUstreamCaptureMode capture_mode;
extern unsigned int context_flags;
extern char the_only; /* context, module and function */

int lock(void);
void unlock(const int *unused);
struct range *find(CUdeviceptr pointer, size_t size);
void run_default_stream(void);

/* Holds the mutex until the function returns. */
#define LOCK()                                                                 \
	__attribute__((cleanup(unlock), unused)) const int locked = lock()
#define ENTER()                                                                \
	LOCK();                                                                \
	if (!pushed)                                                           \
	return CUDA_ERROR_INVALID_CONTEXT

static inline CUresult offend(CUresult result)
{
	stand_in.offences++;
	return result;
}

#define OUTSIDE_CAPTURE()                                                      \
	if (stand_in.capturing &&                                              \
	    capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)                    \
	return offend(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
#define WHEN_IDLE()                                                            \
	OUTSIDE_CAPTURE();                                                     \
	if (stand_in.busy)                                                     \
	return offend(CUDA_ERROR_NOT_READY)

static inline char *on_host(CUdeviceptr pointer)
{
	return (char *)(uintptr_t)(pointer & ~DEVICE_BIT);
}

#pragma GCC visibility pop

#endif

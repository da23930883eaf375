/* Closing an IPC mapping may wait for the application's kernels, which may be
 * waiting for a transfer.  So a thread of its own does it. */
#ifndef WEFT_MEMORY_CUDA_CLOSER_H
#define WEFT_MEMORY_CUDA_CLOSER_H

#include <pthread.h>

#include "memory/cuda/driver.h"

enum {
	WEFT_CLOSER_BACKLOG = 64
};

struct weft_closer {
	CUcontext context;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	pthread_t thread;
	bool started, stopping;
	size_t added, closed; /* ever */
	CUdeviceptr ring[WEFT_CLOSER_BACKLOG];
};

void weft_closer_init(struct weft_closer *closer, CUcontext context);
/* Closes what is left. */
void weft_closer_destroy(struct weft_closer *closer);
/* False if it cannot take the mapping now. */
bool weft_closer_add(struct weft_closer *closer, CUdeviceptr mapping);
/* Gives it a moment to close all that it has. */
void weft_closer_await(struct weft_closer *closer);

#endif

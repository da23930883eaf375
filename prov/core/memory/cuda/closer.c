#include "memory/cuda/closer.h"

#include "common/clock.h"
#include "common/thread.h"
#include "memory/cuda/gpu.h"

#define PATIENCE (10 * WEFT_MS)

void weft_closer_init(struct weft_closer *closer, CUcontext context)
{
	*closer = (struct weft_closer){.context = context};
	pthread_mutex_init(&closer->mutex, NULL);
	pthread_cond_init(&closer->changed, NULL);
}

void weft_closer_destroy(struct weft_closer *closer)
{
	pthread_mutex_lock(&closer->mutex);
	closer->stopping = true;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->mutex);
	if (closer->started)
		pthread_join(closer->thread, NULL);
	pthread_cond_destroy(&closer->changed);
	pthread_mutex_destroy(&closer->mutex);
}

/* Under the mutex, which it leaves meanwhile. */
static void close_next(struct weft_closer *closer)
{
	CUdeviceptr mapping =
		closer->ring[closer->closed % WEFT_CLOSER_BACKLOG];

	pthread_mutex_unlock(&closer->mutex);
	if (!weft_context_enter(closer->context)) {
		WEFT_CUDA(cuIpcCloseMemHandle, mapping);
		weft_gpu_leave();
	}
	pthread_mutex_lock(&closer->mutex);
	closer->closed++;
	pthread_cond_broadcast(&closer->changed);
}

static void *run(void *argument)
{
	struct weft_closer *closer = argument;

	pthread_mutex_lock(&closer->mutex);
	while (closer->closed < closer->added || !closer->stopping) {
		if (closer->closed < closer->added)
			close_next(closer);
		else
			pthread_cond_wait(&closer->changed, &closer->mutex);
	}
	pthread_mutex_unlock(&closer->mutex);
	return NULL;
}

bool weft_closer_add(struct weft_closer *closer, CUdeviceptr mapping)
{
	bool taken;

	pthread_mutex_lock(&closer->mutex);
	if (!closer->started)
		closer->started =
			!weft_thread_start(&closer->thread, run, closer);
	taken = closer->started &&
		closer->added - closer->closed < WEFT_CLOSER_BACKLOG;
	if (taken)
		closer->ring[closer->added++ % WEFT_CLOSER_BACKLOG] = mapping;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->mutex);
	return taken;
}

void weft_closer_await(struct weft_closer *closer)
{
	uint64_t then = weft_now() + PATIENCE;
	struct timespec until = {.tv_sec = (time_t)(then / WEFT_SECOND),
				 .tv_nsec = (long)(then % WEFT_SECOND)};
	int error = 0;

	pthread_mutex_lock(&closer->mutex);
	while (closer->closed < closer->added && !error)
		error = pthread_cond_clockwait(&closer->changed, &closer->mutex,
					       CLOCK_MONOTONIC, &until);
	pthread_mutex_unlock(&closer->mutex);
}

/* What becomes of open interfaces when the process forks or exits. */
#include <unistd.h>

#include "tcp.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_iface) ifaces;

static void forget_ifaces(void)
{
	struct weft_iface *iface;

	LIST_FOREACH(iface, &ifaces, link) {
		close(iface->epoll_fd);
		if (iface->flusher.timer_fd >= 0)
			close(iface->flusher.timer_fd);
	}
	LIST_INIT(&ifaces);
	pthread_mutex_unlock(&mutex);
}

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void handle_forks(void)
{
	pthread_atfork(lock, unlock, forget_ifaces);
}

/* Exit handlers may have injected.  exit may have been called from a signal
 * handler, with either mutex held. */
__attribute__((destructor)) static void flush_at_exit(void)
{
	struct weft_iface *iface;

	if (pthread_mutex_trylock(&mutex))
		return;
	LIST_FOREACH(iface, &ifaces, link) {
		struct timespec patience;

		clock_gettime(CLOCK_REALTIME, &patience);
		patience.tv_sec++;
		if (pthread_mutex_timedlock(&iface->mutex, &patience))
			continue;
		tcp_write_held(iface);
		pthread_mutex_unlock(&iface->mutex);
	}
	unlock();
}

void tcp_process_add(struct weft_iface *iface)
{
	lock();
	LIST_INSERT_HEAD(&ifaces, iface, link);
	unlock();
}

void tcp_process_remove(struct weft_iface *iface)
{
	lock();
	LIST_REMOVE(iface, link);
	unlock();
}

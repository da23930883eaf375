/* An endpoint's interface, and keeping its descriptor from forked children. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_iface) ifaces;

static void lock_ifaces(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock_ifaces(void)
{
	pthread_mutex_unlock(&mutex);
}

static void forget_ifaces(void)
{
	struct weft_iface *iface;

	LIST_FOREACH(iface, &ifaces, link)
		close(iface->segment_fd);
	LIST_INIT(&ifaces);
	unlock_ifaces();
}

static void handle_forks(void)
{
	pthread_atfork(lock_ifaces, unlock_ifaces, forget_ifaces);
}

static int make_segment(struct weft_iface *iface, char *why)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	void *segment;
	int ret;

	pthread_once(&once, handle_forks);
	lock_ifaces();
	ret = shm_segment_create("weft-segment", sizeof(*iface->segment),
				 &iface->segment_fd, &segment, why);
	if (!ret) {
		iface->segment = segment;
		LIST_INSERT_HEAD(&ifaces, iface, link);
	}
	unlock_ifaces();
	return ret;
}

int shm_iface_open(struct weft_route *route, uint64_t endpoint,
		   struct weft_transport_info *info, struct weft_iface **opened,
		   char *why)
{
	struct weft_iface *iface = calloc(1, sizeof(*iface));
	int ret;

	if (!iface)
		return weft_explain_memory(why, "allocate an interface");
	ret = shm_read_method(&iface->method, why);
	if (!ret)
		ret = make_segment(iface, why);
	if (ret) {
		free(iface);
		return ret;
	}
	iface->route = route;
	iface->cookie = iface->segment->cookie = endpoint;
	shm_pool_init(iface);
	*opened = iface;
	return 0;
}

void shm_iface_close(struct weft_iface *iface)
{
	shm_pool_close(iface);
	shm_segment_unmap(iface->segment, sizeof(*iface->segment));
	lock_ifaces();
	LIST_REMOVE(iface, link);
	close(iface->segment_fd);
	unlock_ifaces();
	free(iface);
}

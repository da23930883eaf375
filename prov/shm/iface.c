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
		close(iface->home_fd);
	LIST_INIT(&ifaces);
	unlock_ifaces();
}

static void handle_forks(void)
{
	pthread_atfork(lock_ifaces, unlock_ifaces, forget_ifaces);
}

static int make_home(struct weft_iface *iface, char *why)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	void *home;
	int ret;

	pthread_once(&once, handle_forks);
	lock_ifaces();
	ret = shm_segment_create("weft-home", sizeof(*iface->home),
				 &iface->home_fd, &home, why);
	if (!ret) {
		iface->home = home;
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
		ret = make_home(iface, why);
	if (ret) {
		free(iface);
		return ret;
	}
	iface->route = route;
	iface->cookie = iface->home->cookie = endpoint;
	shm_pool_init(iface);
	*opened = iface;
	return 0;
}

void shm_iface_close(struct weft_iface *iface)
{
	shm_pool_close(iface);
	shm_segment_unmap(iface->home, sizeof(*iface->home));
	lock_ifaces();
	LIST_REMOVE(iface, link);
	close(iface->home_fd);
	unlock_ifaces();
	free(iface);
}

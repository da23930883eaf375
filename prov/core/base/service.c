#include "base/service.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/fork.h"
#include "base/log.h"
#include "common/thread.h"

enum {
	EVENT_BATCH = 64
};

/* An event holds its client's address, with the cause in the low bits.  It is
 * only ever compared, since the client may be gone. */
static struct epoll_event event_for(const struct weft_client *client,
				    uint32_t events, enum weft_cause cause)
{
	return (struct epoll_event){.events = events,
				    .data.u64 = (uintptr_t)client | cause};
}

static unsigned int causes_of(struct weft_client *client,
			      const struct epoll_event *events, int count)
{
	const uint64_t bits = WEFT_CAUSE_CONTROL | WEFT_CAUSE_DATA;
	unsigned int causes = 0;

	for (int i = 0; i < count; i++)
		if ((events[i].data.u64 & ~bits) == (uintptr_t)client)
			causes |= events[i].data.u64 & bits;
	if (atomic_exchange(&client->kicked, false))
		causes |= WEFT_CAUSE_KICK;
	return causes;
}

/* Returns the timeout for epoll_wait. */
static int serve_clients(struct weft_service *service,
			 const struct epoll_event *events, int count)
{
	uint64_t now = weft_now(), due = WEFT_NEVER;
	struct weft_client *client;

	pthread_mutex_lock(&service->mutex);
	LIST_FOREACH(client, &service->clients, link) {
		unsigned int causes = causes_of(client, events, count);

		if (causes || client->due <= now)
			client->due = client->serve(client, causes);
		due = weft_min(due, client->due);
	}
	pthread_mutex_unlock(&service->mutex);
	if (due == WEFT_NEVER)
		return -1;
	now = weft_now();
	return due > now ? (int)((due - now - 1) / WEFT_MS + 1) : 0;
}

static void *run(void *argument)
{
	struct weft_service *service = argument;
	struct epoll_event events[EVENT_BATCH];
	eventfd_t kicks;
	int count = 0;

	/* Or each nap, in waiting for a lock, would take 50 us longer. */
	prctl(PR_SET_TIMERSLACK, WEFT_US);
	while (!atomic_load(&service->stopping)) {
		count = epoll_wait(service->epoll_fd, events, EVENT_BATCH,
				   serve_clients(service, events, count));
		for (int i = 0; i < count; i++)
			if (!events[i].data.u64)
				eventfd_read(service->kick_fd, &kicks);
	}
	return NULL;
}

static int start(struct weft_service *service, char *why)
{
	struct epoll_event kick = {.events = EPOLLIN};

	int ret;

	if (service->epoll_fd < 0)
		service->epoll_fd = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	if (service->kick_fd < 0)
		service->kick_fd =
			weft_fd_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (service->epoll_fd < 0 || service->kick_fd < 0 ||
	    (epoll_ctl(service->epoll_fd, EPOLL_CTL_ADD, service->kick_fd,
		       &kick) &&
	     errno != EEXIST))
		return weft_explain_errno(why, "set up the service thread");

	ret = weft_thread_start(&service->thread, run, service);
	if (ret)
		return weft_explain(
			why, -FI_ENOMEM,
			"cannot start the service thread: %s (check the "
			"process and address-space limits, ulimit -u and -v)",
			strerror(ret));
	pthread_setname_np(service->thread, "weft-service");
	service->running = true;
	return 0;
}

void weft_service_init(struct weft_service *service)
{
	*service = (struct weft_service){.epoll_fd = -1, .kick_fd = -1};
	pthread_mutex_init(&service->mutex, NULL);
}

void weft_service_stop(struct weft_service *service)
{
	struct timespec patience;

	if (!service->running || atomic_exchange(&service->stopping, true))
		return;
	eventfd_write(service->kick_fd, 1);
	/* If exit was called from a signal handler, the thread may be waiting
	 * for a lock that is never released. */
	clock_gettime(CLOCK_REALTIME, &patience);
	patience.tv_sec += 2;
	if (LIST_EMPTY(&service->clients))
		pthread_join(service->thread, NULL);
	else
		pthread_timedjoin_np(service->thread, NULL, &patience);
}

void weft_service_destroy(struct weft_service *service)
{
	weft_service_stop(service);
	weft_fd_close(service->kick_fd);
	weft_fd_close(service->epoll_fd);
	pthread_mutex_destroy(&service->mutex);
}

int weft_service_add(struct weft_service *service, struct weft_client *client,
		     int control_fd, char *why)
{
	struct epoll_event event =
		event_for(client, EPOLLIN | EPOLLET, WEFT_CAUSE_CONTROL);
	int ret = 0;

	client->service = service;
	client->control_fd = control_fd;
	pthread_mutex_lock(&service->mutex);
	if (!service->running)
		ret = start(service, why);
	if (!ret && control_fd >= 0 &&
	    epoll_ctl(service->epoll_fd, EPOLL_CTL_ADD, control_fd, &event))
		ret = weft_explain_errno(why, "watch the endpoint's sockets");
	if (!ret) {
		LIST_INSERT_HEAD(&service->clients, client, link);
		eventfd_write(service->kick_fd, 1);
	}
	pthread_mutex_unlock(&service->mutex);
	return ret;
}

void weft_service_remove(struct weft_client *client)
{
	pthread_mutex_lock(&client->service->mutex);
	if (client->control_fd >= 0)
		weft_client_forget(client, client->control_fd);
	LIST_REMOVE(client, link);
	pthread_mutex_unlock(&client->service->mutex);
}

void weft_client_kick(struct weft_client *client)
{
	if (!atomic_exchange(&client->kicked, true))
		eventfd_write(client->service->kick_fd, 1);
}

int weft_client_arm(struct weft_client *client, int fd)
{
	struct epoll_event event =
		event_for(client, EPOLLIN | EPOLLONESHOT, WEFT_CAUSE_DATA);
	int epoll_fd = client->service->epoll_fd;

	if (!epoll_ctl(epoll_fd, EPOLL_CTL_MOD, fd, &event) ||
	    !epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return 0;
	return -errno;
}

void weft_client_disarm(struct weft_client *client, int fd)
{
	struct epoll_event event =
		event_for(client, EPOLLONESHOT, WEFT_CAUSE_DATA);

	epoll_ctl(client->service->epoll_fd, EPOLL_CTL_MOD, fd, &event);
}

void weft_client_forget(struct weft_client *client, int fd)
{
	if (client->service)
		epoll_ctl(client->service->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

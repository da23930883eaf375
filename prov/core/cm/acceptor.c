#include "cm/acceptor.h"

#include <sys/epoll.h>

#include "base/fork.h"
#include "base/log.h"

enum {
	EVENT_BATCH = 64
};

static uint64_t serve(struct weft_client *client, unsigned int causes)
{
	struct weft_acceptor *acceptor =
		weft_container(client, struct weft_acceptor, client);
	struct weft_listener *listener = &acceptor->listener;
	struct epoll_event event;
	int left = EVENT_BATCH;
	uint64_t due;

	pthread_mutex_lock(&acceptor->mutex);
	/* One at a time, since handling one may free another's socket. */
	for (; left && epoll_wait(listener->epoll_fd, &event, 1, 0) == 1;
	     left--) {
		if (event.data.ptr)
			weft_listener_read(listener, event.data.ptr);
		else
			weft_listener_accept(listener);
	}
	weft_listener_run_timers(listener);
	due = left ? weft_listener_due(listener) : 0;
	pthread_mutex_unlock(&acceptor->mutex);
	return due;
}

int weft_acceptor_init(struct weft_acceptor *acceptor,
		       const struct weft_settings *settings, char *why)
{
	int epoll_fd = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	int ret = epoll_fd < 0 ? weft_explain_errno(why, "make an epoll set")
			       : weft_listener_init(&acceptor->listener,
						    settings, epoll_fd, why);

	if (ret) {
		weft_fd_close(epoll_fd);
		return ret;
	}
	pthread_mutex_init(&acceptor->mutex, NULL);
	acceptor->client.serve = serve;
	return 0;
}

int weft_acceptor_start(struct weft_acceptor *acceptor,
			struct weft_service *service, char *why)
{
	int ret = weft_service_add(service, &acceptor->client,
				   acceptor->listener.epoll_fd, why);

	if (ret)
		acceptor->client.service = NULL;
	return ret;
}

void weft_acceptor_destroy(struct weft_acceptor *acceptor)
{
	if (acceptor->client.service)
		weft_service_remove(&acceptor->client);
	weft_listener_stop(&acceptor->listener);
	weft_fd_close(acceptor->listener.epoll_fd);
	pthread_mutex_destroy(&acceptor->mutex);
}

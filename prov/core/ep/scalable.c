#include "ep/scalable.h"

#include <sys/epoll.h>

static void forward(struct weft_listener *listener,
		    struct weft_conn_request *request)
{
	struct weft_scalable *scalable = weft_container(
		listener, struct weft_scalable, acceptor.listener);
	struct weft_ep *ep =
		scalable->members[weft_name_member(&request->hello.to)];

	if (!ep || !scalable->callable[ep->member])
		weft_conn_request_reject(request,
					 "it has no such receive context");
	else if (weft_cm_sock_move(request->sock, ep->epoll_fd,
				   WEFT_SOCK_FORWARDED))
		weft_conn_request_reject(request,
					 "the listener is out of memory");
}

int weft_scalable_init(struct weft_scalable *scalable,
		       struct weft_domain *domain, char *why)
{
	struct weft_acceptor *acceptor = &scalable->acceptor;
	int ret = weft_acceptor_init(acceptor, &domain->settings, why);

	if (ret)
		return ret;
	acceptor->listener.scalable = true;
	acceptor->listener.on_request = forward;
	ret = weft_acceptor_start(acceptor, &domain->service, why);
	if (ret)
		weft_acceptor_destroy(acceptor);
	return ret;
}

void weft_scalable_take_name(struct weft_scalable *scalable,
			     const struct weft_ep *ep)
{
	struct weft_listener *listener = &scalable->acceptor.listener;

	pthread_mutex_lock(&scalable->acceptor.mutex);
	scalable->src_addr = ep->src_addr;
	listener->auth_key_size = ep->listener.auth_key_size;
	memcpy(listener->auth_key, ep->listener.auth_key, WEFT_AUTH_KEY_MAX);
	pthread_mutex_unlock(&scalable->acceptor.mutex);
}

bool weft_scalable_rename(struct weft_scalable *scalable,
			  const struct weft_name *name)
{
	bool allowed;

	pthread_mutex_lock(&scalable->acceptor.mutex);
	allowed = !scalable->in_use;
	if (allowed) {
		weft_listener_stop(&scalable->acceptor.listener);
		scalable->src_addr = *name;
	}
	pthread_mutex_unlock(&scalable->acceptor.mutex);
	return allowed;
}

static void set_member(const struct weft_ep *ep, struct weft_ep *value)
{
	pthread_mutex_lock(&ep->scalable->acceptor.mutex);
	ep->scalable->members[ep->member] = value;
	pthread_mutex_unlock(&ep->scalable->acceptor.mutex);
}

void weft_scalable_enter(struct weft_ep *ep)
{
	set_member(ep, ep);
}

/* All that is left in its epoll set is sockets that were passed on to it. */
void weft_scalable_leave(struct weft_ep *ep)
{
	struct epoll_event event;

	set_member(ep, NULL);
	while (epoll_wait(ep->epoll_fd, &event, 1, 0) == 1)
		weft_cm_sock_free(event.data.ptr);
}

#include "counted.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
	HOLD_MICROSECONDS = 100000
};

static atomic_bool held;

void insert(struct node *node, int index, const struct node *peer)
{
	char name[NODE_NAME_SIZE];

	OK(fi_getname(&peer->ep->fid, name, &(size_t){sizeof(name)}));
	OK(fi_av_insert(node->av, name, 1, &node->peer[index], 0, NULL));
}

void hold_service_threads(bool hold)
{
	held = hold;
	/* They get to their wait meanwhile. */
	usleep(HOLD_MICROSECONDS);
}

/* The provider finds this one, since the program exports it. */
int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	int ready = epoll_pwait(epfd, events, maxevents, timeout, NULL);

	/* A call that only looks is made under an endpoint's lock. */
	while (held && timeout && gettid() != getpid())
		usleep(HOLD_MICROSECONDS);
	return ready;
}

/* A thread that sleeps on descriptors and timers on behalf of its clients. */
#ifndef WEFT_BASE_SERVICE_H
#define WEFT_BASE_SERVICE_H

#include <pthread.h>

#include "base/common.h"

/* Why a client is served.  Its timer gives no bit. */
enum weft_cause {
	WEFT_CAUSE_CONTROL = 1 << 0, /* its control descriptor */
	WEFT_CAUSE_DATA = 1 << 1,    /* one that it armed */
	WEFT_CAUSE_KICK = 1 << 2,
};

struct weft_service {
	pthread_mutex_t mutex; /* guards the clients; held while serving */
	LIST_HEAD(, weft_client) clients;
	pthread_t thread;
	bool running;
	atomic_bool stopping;
	int epoll_fd, kick_fd;
};

struct weft_client {
	/* Returns when to be called again at the latest. */
	uint64_t (*serve)(struct weft_client *client, unsigned int causes);
	struct weft_service *service;
	int control_fd;
	/* weft_client_kick has been called since it was served */
	atomic_bool kicked;
	uint64_t due; /* what serve last returned */
	LIST_ENTRY(weft_client) link;
};

void weft_service_init(struct weft_service *service);
void weft_service_stop(struct weft_service *service);
void weft_service_destroy(struct weft_service *service);

/* Starts the thread for the first client.  The client is served on each new
 * event of `control_fd`, unless that is -1. */
int weft_service_add(struct weft_service *service, struct weft_client *client,
		     int control_fd, char *why);
/* Once this returns the client is not served again. */
void weft_service_remove(struct weft_client *client);

void weft_client_kick(struct weft_client *client);
/* Has the client served once when `fd` is readable. */
int weft_client_arm(struct weft_client *client, int fd);
void weft_client_disarm(struct weft_client *client, int fd);
void weft_client_forget(struct weft_client *client, int fd);

#endif

/*
 * A listener that belongs to no endpoint, and that a service thread runs: that
 * of a passive endpoint, or of a scalable one.
 */
#ifndef WEFT_CM_ACCEPTOR_H
#define WEFT_CM_ACCEPTOR_H

#include "base/service.h"
#include "cm/listener.h"

struct weft_acceptor {
	/* Guards the listener, and is held for its on_request.  It comes after
	 * an endpoint's lock. */
	pthread_mutex_t mutex;
	struct weft_listener listener;
	struct weft_client client; /* has no service until it is started */
};

/* It starts zeroed.  The owner then sets up the listener, and has it listen. */
int weft_acceptor_init(struct weft_acceptor *acceptor,
		       const struct weft_settings *settings, char *why);
/* These two take the service's mutex.  Callers wait until the first. */
int weft_acceptor_start(struct weft_acceptor *acceptor,
			struct weft_service *service, char *why);
void weft_acceptor_destroy(struct weft_acceptor *acceptor);

#endif

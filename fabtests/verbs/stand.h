/* Drives the verbs transport on a real device, in place of Weft's core. */
#ifndef STAND_H
#define STAND_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <weft/transport.h>

struct weft_route {
	struct weft_iface *iface;
	struct weft_transport_info info;
	int epoll;
	bool stopped; /* step() leaves it alone */
};

/* One end of a connection. */
struct weft_peer {
	struct weft_route *route;
	struct weft_conn *conn;
	uint64_t sent;
	uint64_t received; /* each was checked for order and content */
	int failure;
};

struct weft_op {
	int completions;
};

extern const struct weft_transport_ops *verbs;

void stand_load(const char *path);

/* Sets a number for interfaces opened until the next stand_clear. */
void stand_set(const char *name, uint64_t value);
struct weft_route *stand_open(void);
struct weft_peer *stand_prepare(struct weft_route *route,
				struct weft_offer *offer);
void stand_connect(struct weft_route *a, struct weft_route *b,
		   struct weft_peer **at_a, struct weft_peer **at_b);
void stand_disconnect(struct weft_peer *peer);
/* Closes everything: a cmocka teardown. */
int stand_clear(void **state);

/* Sends the connection's next frame.  Returns false for a retry. */
bool stand_send(struct weft_peer *peer, size_t length);
/* Polls every interface that is not stopped.  Fails a test that overruns. */
void stand_step(void);
double stand_seconds(void);

#endif

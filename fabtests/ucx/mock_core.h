/* A stand-in for the core, which drives two interfaces from one thread.  A side
 * that is not polled is a stalled peer. */
#ifndef WEFT_TEST_MOCK_CORE_H
#define WEFT_TEST_MOCK_CORE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <weft/transport.h>

struct weft_route {
	int epoll;
};

struct weft_op {
	bool done;
	int status;
};

struct weft_peer {
	struct weft_route route;
	struct weft_iface *iface;
	struct weft_conn *conn;
	struct weft_offer offer;
	uint64_t sent, received; /* frames */
	bool failed;
};

extern const struct weft_transport_ops *ucx;
extern struct weft_transport_info info;
extern struct weft_peer near, far;

void load_transport(const char *path);
/* cmocka fixtures: near and far are prepared, or connected too. */
int prepare_pair(void **state);
int connect_pair(void **state);
int close_pair(void **state);

/* Connects one prepared side, and polls neither. */
void start_side(struct weft_peer *side, const struct weft_peer *other);
/* Prepares and connects both, but polls neither. */
void start_pair(void);
/* The same on the interfaces that they have, after disconnecting. */
void start_pair_again(void);
void disconnect(struct weft_peer *side);
void close_side(struct weft_peer *side);
int poll_side(struct weft_peer *side);
void poll_both(void);
/* Polls both sides until the call that returned `ret` ends, and says how. */
int finish(int ret, struct weft_op *op);
/* Sends the side's next frame, which the receiver checks for order and
 * content.  False means retry. */
bool send_frame(struct weft_peer *side, size_t length);

#endif

/*
 * A stand-in for the core, for tests that drive a transport directly.  Frames
 * are numbered, and each is checked for order and content as it arrives.
 */
#ifndef MOCK_CORE_H
#define MOCK_CORE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <weft/transport.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct weft_route {
	struct weft_iface *iface;
	struct weft_transport_info info;
	struct weft_pd *own_pd; /* info.pd, unless that is another route's */
	int epoll;    /* has the descriptors that the transport watches */
	bool stopped; /* it stands for a stalled process, and is not polled */
	bool needs_poll; /* the transport has said so */
};

/* One end of a connection. */
struct weft_peer {
	struct weft_route *route;
	struct weft_iface *iface;
	bool owns_iface;
	struct weft_conn *conn;
	int socket; /* to the other end, for offers and doorbells, or -1 */
	uint64_t sent, received, doorbells;
	struct {
		uint64_t count, data, after_frames;
		size_t length;
	} written;	/* how many put_data have come, and the last */
	bool unchecked; /* its frames may be garbage */
	bool echoes;	/* it answers each frame from inside deliver */
	bool hung_up;	/* as its socket would tell the core */
	int failure;	/* what the transport has reported, with `why` */
	char why[WEFT_REASON_SIZE];
};

struct weft_op {
	int completions;
	int status; /* of the last */
};

extern const struct weft_host mock_host;
/* The transport under test: set it, or load it. */
extern const struct weft_transport_ops *mock_transport;
/* If set, any callback outside mock_poll fails the test. */
extern bool mock_polls_only;

/* If set, it sees each completion before that is counted. */
extern void (*mock_check_completion)(const struct weft_op *op, int status);

void mock_load(const char *path);
/* Gives a setting, such as "shm_bulk", to interfaces that open from now on. */
void mock_set(const char *name, uint64_t value);
void mock_set_text(const char *name, const char *value);
void mock_unset_all(void);

/* Queries the transport, and opens a domain and an interface.  The setting
 * "rdma_ports" fills that field of the info. */
void mock_route_open(struct weft_route *route, uint64_t endpoint);
/* Opens another interface in the domain of `first`, which must close last. */
void mock_route_open_beside(struct weft_route *route,
			    const struct weft_route *first, uint64_t endpoint);
void mock_route_close(struct weft_route *route);
/* Makes peer->conn on peer->iface. */
void mock_prepare_conn(struct weft_peer *peer, struct weft_offer *offer);
/* Does nothing if it is not connected. */
void mock_disconnect(struct weft_peer *peer);
int mock_poll(struct weft_iface *iface);

/* The header and payload of the frame with that number. */
struct weft_header mock_header(uint64_t number, size_t length);
void mock_fill(void *payload, size_t length, uint64_t number);
/* Each sends the peer's next frame: WEFT_DONE or WEFT_RETRY. */
int mock_send(struct weft_peer *peer, size_t length);
int mock_send_in_place(struct weft_peer *peer, size_t length);

#endif

/* Interfaces and their connections.  All of it needs the world's lock. */
#ifndef WEFT_MPI_CONN_H
#define WEFT_MPI_CONN_H

#include "stream.h"

enum {
	NO_CONN_ID = -1
};

/* It exists from locate on, so that what arrives before open can wait. */
struct weft_iface {
	uint64_t endpoint;
	struct weft_route *route; /* NULL until open */
	struct rx_buf *held; /* delivered from, and reposted by the next poll */
	bool streaming;	     /* the last poll delivered */
	unsigned int ready_count;
	TAILQ_HEAD(, weft_conn) ready; /* those that poll must attend to */
	LIST_HEAD(, weft_conn) conns;
	LIST_ENTRY(weft_iface) link;
};

struct weft_conn {
	struct weft_iface *iface;
	struct weft_peer *peer; /* NULL until accepted */
	struct rank *rank;	/* NULL until connected */
	int outbound, inbound;	/* our id for it, and the peer's */
	size_t credit;		/* how much more we may send */
	size_t owed;		/* delivered, and not yet credited */
	/* Shorter payloads may go without a header that repeats; or 0. */
	size_t bare_below;
	struct weft_header last_sent, last_received;
	/* Frames that wait for poll; before acceptance, the greeting first. */
	struct message_queue inbox;
	int status; /* nonzero once broken, reported after the inbox */
	char *why;
	bool ready, dialled;

	STAILQ_HEAD(, transfer) transfers;
	struct message *probe;

	/* A dial that waits for the ranks to join. */
	struct message *greeting;
	struct weft_location location;

	uint64_t endpoint; /* the peer's */
	uint64_t serial, peer_serial;
	uint64_t deadline; /* for the peer to open its side */
	TAILQ_ENTRY(weft_conn) ready_link;
	LIST_ENTRY(weft_conn) link;
};

/* Finds or makes it.  NULL if out of memory. */
struct weft_iface *iface_get(uint64_t endpoint);
void iface_destroy(struct weft_iface *iface);

struct weft_conn *conn_new(struct weft_iface *iface);
/* The newest connection to this endpoint that either side dialled, if any. */
struct weft_conn *conn_find(struct weft_iface *iface, const struct rank *rank,
			    uint64_t endpoint);
/* Opens our side, to conn->endpoint at conn->rank. */
int conn_open(struct weft_conn *conn, const void *greeting, size_t length,
	      char *why);
void conn_drop_messages(struct weft_conn *conn);
void conn_destroy(struct weft_conn *conn);

void conn_for_each(void (*visit)(struct weft_conn *conn));

void conn_make_ready(struct weft_conn *conn);
void conn_clear_ready(struct weft_conn *conn);
void conn_break(struct weft_conn *conn, int status, const char *why);
void conn_break_all(int status, const char *why);
/* MPI is being finalised: tells every peer, and refuses all dials. */
void conn_end_all(void);

/* Acts on a control message, or queues a frame in its connection's inbox. */
void conn_dispatch(const struct rx_buf *rx_buf);
void conn_return_credit(struct weft_conn *conn);
/* Gives the peer's poll something to count, so that it keeps polling. */
void conn_nudge(struct weft_conn *conn);

/* The connection that the rank knows by this id.  NULL if it is closed. */
static inline struct weft_conn *conn_of_id(const struct rank *rank,
					   unsigned int conn_id)
{
	return rank && conn_id < rank->id_count ? rank->ids[conn_id].inbound
						: NULL;
}

static inline struct weft_conn *conn_of_rx_buf(const struct rx_buf *rx_buf)
{
	if (rx_buf->tag == TAG_CONTROL)
		return NULL;
	return conn_of_id(stream.ranks[rx_buf->source],
			  (unsigned int)(rx_buf->tag - TAG_SHORT) / 2);
}

static inline bool rx_buf_is_short(const struct rx_buf *rx_buf)
{
	return (unsigned int)rx_buf->tag % 2 == TAG_SHORT;
}

/* A message of this length is about to be delivered. */
static inline void conn_consume(struct weft_conn *conn, size_t length)
{
	conn->owed += length + CREDIT_OVERHEAD;
	if (unlikely(conn->owed >= CREDIT_WINDOW / 4))
		conn_return_credit(conn);
}

#endif

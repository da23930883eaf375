/* The state of the layer that rail.h describes. */
#ifndef WEFT_RAIL_LAYER_H
#define WEFT_RAIL_LAYER_H

#include "rail/rail.h"
#include "rail/replay.h"
#include "rail/wire.h"

/* A domain's rails, in the order of their names if they are RDMA ports. */
struct weft_pd {
	struct weft_transport_ops inner;
	bool sockets; /* the lanes are sockets, all in the first interface */
	bool flushes; /* a put is visible only after a flush of its lane */
	size_t count, preferred;
	struct rail_pd {
		struct weft_rail_label label;
		struct weft_transport_info
			info; /* with its protection domain */
	} rails[WEFT_RAILS_MAX];
};

struct weft_iface {
	const struct weft_pd *pd;
	const struct weft_transport_ops *inner;
	struct weft_route *route;
	uint64_t endpoint;

	/* Connections with something to do at the next poll. */
	TAILQ_HEAD(, weft_conn) busy;
	size_t busy_count;
	bool has_news; /* one of them waits for nothing but that poll */
	bool polling;

	uint64_t failovers;
	struct rail {
		struct weft_iface *inner; /* NULL until it has opened */
		uint64_t next_try;	  /* at opening it */
		uint64_t bytes;		  /* that we have sent, put or got */
		bool warned;		  /* of its failure */
	} rails[WEFT_RAILS_MAX];
};

enum rail_lane_state {
	RAIL_UNUSED,
	RAIL_UNPROVED, /* nothing has come through yet */
	RAIL_UP,
	RAIL_FAILING, /* the next poll disconnects it */
	RAIL_CLOSED,  /* the peer may not have closed its end yet */
};

TAILQ_HEAD(rail_pieces, rail_piece);

/* The inner transport knows it as a weft_peer. */
struct rail_lane {
	struct weft_conn *inner;
	struct weft_conn *conn;
	enum rail_lane_state state;
	uint8_t rail;
	uint8_t theirs; /* its index among the peer's lanes */
	bool was_up, closed_there;
	bool greeted;	 /* a STATE has been sent on it */
	bool owes_state; /* another is due */
	uint64_t number; /* of the next frame that arrives on it */
	char *why;	 /* it failed, or NULL */

	struct rail_pieces posted;
	size_t posted_bytes;
	/* Puts that may not be visible yet, and those that a flush follows. */
	struct rail_pieces written, flushing;

	/* If it is a socket. */
	uint32_t puts_written, puts_confirmed, puts_read;
	int fd;
	struct weft_cm_sock *sock; /* NULL for the handshake's */
	struct weft_tcp_news news;
};

struct weft_conn {
	struct weft_iface *iface;
	struct weft_peer *peer;
	/* Our frames take it.  NULL until a lane is up, and never closed. */
	struct rail_lane *main;
	bool single;	  /* one lane for good, so calls only pass through */
	bool peer_alone;  /* as in struct rail_offer */
	bool started;	  /* the core has sent, so both sides have connected */
	bool owes_resume; /* on `main` */
	bool failed;	  /* the core has been told */
	bool busy;
	TAILQ_ENTRY(weft_conn) busy_link;
	uint64_t token; /* as in struct rail_offer */

	struct weft_replay replay;
	uint64_t received;	/* frames */
	size_t received_untold; /* bytes of them since the last STATE */

	struct rail_transfer *cutting; /* has bytes that are in no piece yet */
	struct rail_pieces unposted;
	TAILQ_HEAD(, rail_transfer) transfers, finished;
	size_t turn; /* the lane that wins a tie for the next piece */

	/* If its lanes are sockets. */
	int handshake_fd;
	bool was_reset; /* the peer has ended one */
	bool owes_news; /* of that, at the next check */
	uint64_t peer_token;
	struct weft_ips peer_ips;

	struct rail_lane lanes[];
};

/* Of each rail, or NULL. */
struct weft_memory {
	struct weft_memory *of[WEFT_RAILS_MAX];
};

struct weft_key {
	struct weft_key *of[WEFT_RAILS_MAX];
};

#define RAIL_EACH_LANE(lane, conn)                                             \
	for (struct rail_lane * (lane) = (conn)->lanes;                        \
	     (lane) < (conn)->lanes + (conn)->iface->pd->count; (lane)++)

/* The rail whose interface, memory and keys the lane uses. */
static inline size_t rail_owner(const struct rail_lane *lane)
{
	return lane->conn->iface->pd->sockets ? 0 : lane->rail;
}

static inline bool rail_is_open(const struct rail_lane *lane)
{
	return lane->state == RAIL_UNPROVED || lane->state == RAIL_UP;
}

/* Any lane tells what the transport can do for this peer.  NULL if none is
 * open. */
static inline struct rail_lane *rail_any_lane(struct weft_conn *conn)
{
	RAIL_EACH_LANE(lane, conn)
		if (rail_is_open(lane))
			return lane;
	return NULL;
}

/* pd.c.  Narrows `info` to what this rail can do too. */
void rail_merge_info(struct weft_transport_info *info,
		     const struct weft_transport_info *rail, bool first);

/* memory.c */
void rail_fill_memory_ops(const struct weft_pd *pd,
			  struct weft_transport_ops *ops);

/* iface.c */
extern const struct weft_host *rail_core;
/* Sets that, once. */
void rail_serve(const struct weft_host *core);
void rail_fill_ops(const struct weft_pd *pd, struct weft_transport_ops *ops);
/* Opens a rail's interface, unless it is open or has only just refused. */
int rail_open_inner(struct weft_iface *iface, size_t rail, char *why);
/* Has the next poll attend to the connection. */
void rail_schedule(struct weft_conn *conn);
void rail_unschedule(struct weft_conn *conn);

/* offer.c */

/* An offer that has been checked. */
struct rail_offers {
	struct rail_offer head;
	const uint8_t *data[WEFT_RAILS_MAX];
};

void rail_offer_start(struct weft_offer *offer, uint64_t token, bool alone);
/* Returns false if it does not fit. */
bool rail_offer_add(struct weft_offer *offer,
		    const struct weft_rail_label *label, size_t index,
		    const struct weft_offer *inner);
int rail_offer_parse(const struct weft_offer *offer, struct rail_offers *offers,
		     char *why);
void rail_offer_extract(const struct rail_offers *offers, size_t place,
			struct weft_offer *inner);
/* Sets partner[i] to the place among `theirs` for ours[i], or to -1.  The peer
 * finds the same pairs. */
void rail_pair(const struct weft_rail_label *ours, size_t our_count,
	       const struct weft_rail_label *theirs, size_t their_count,
	       int *partner);

/* conn.c */
int rail_prepare(struct weft_iface *iface, struct weft_peer *peer,
		 struct weft_offer *offer, struct weft_conn **result,
		 char *why);
int rail_connect(struct weft_conn *conn, const struct weft_offer *offer,
		 char *why);
void rail_disconnect(struct weft_conn *conn);
int rail_lane_prepare(struct rail_lane *lane, struct weft_offer *offer,
		      char *why);
void rail_lane_prove(struct rail_lane *lane);
/* May be called from anywhere.  If no other lane is up, the connection fails.
 */
void rail_lane_fail(struct rail_lane *lane, int status, const char *why);
void rail_conn_fail(struct weft_conn *conn, int status, const char *why);
/* Part of a poll, outside the inner transport.  Returns how much happened. */
int rail_lanes_retire(struct weft_conn *conn);

/* frames.c */
int rail_send(struct weft_conn *conn, const struct weft_header *header,
	      const void *payload, size_t length);
/* Whether a frame of that length can be appended to the replay. */
bool rail_has_room(struct weft_conn *conn, size_t length);
size_t rail_unsent(struct weft_conn *conn);
void rail_deliver(struct weft_peer *peer, const struct weft_header *header,
		  const void *payload, size_t length);
/* Has STATE sent on every lane. */
void rail_announce(struct weft_conn *conn);
/* Sends what is due.  Returns whether a lane had no room for some of it. */
bool rail_frames_push(struct weft_conn *conn, int *moved);

/* stripe.c */
int rail_put(struct weft_conn *conn, const struct weft_rma *rma);
int rail_get(struct weft_conn *conn, const struct weft_rma *rma);
int rail_put_data(struct weft_conn *conn, const struct weft_rma *rma,
		  uint64_t data);
int rail_flush(struct weft_conn *conn, struct weft_op *op);
int rail_atomic(struct weft_conn *conn, const struct weft_atomic *atomic);
void rail_complete(struct weft_op *op, int status);
/* The peer has read `count` puts.  Returns false if it cannot have. */
bool rail_puts_confirm(struct rail_lane *lane, uint32_t count);
/* Both ends of the lane are closed, so its pieces go to the others. */
void rail_pieces_reclaim(struct rail_lane *lane);
/* Posts what there is room for.  Returns whether more waits. */
bool rail_pieces_push(struct weft_conn *conn, int *moved);
/* For weft_pd.flushes.  Returns whether a lane had no room. */
bool rail_lanes_flush(struct weft_conn *conn, int *moved);
/* Part of a poll.  Returns how many it completed. */
int rail_transfers_complete(struct weft_conn *conn);
void rail_transfers_drop(struct weft_conn *conn);

/* sockets.c */
int rail_adopt(struct weft_conn *conn, int input, int output, char *why);
/* The lane has failed, and its inner connection is gone. */
void rail_socket_discard(struct rail_lane *lane);

#endif

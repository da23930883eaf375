/*
 * A peer's connection, from the transport's prepare or dial to its disconnect.
 * Each side sends OPEN first and BYE last.  Nothing in it outlives the
 * connection: what must is in the peer and its stream.
 */
#ifndef WEFT_EP_CONNECTION_H
#define WEFT_EP_CONNECTION_H

#include "cm/cm_msg.h"
#include "ep/quota.h"
#include "ep/stats.h"
#include "transport/route.h"

/* Flow control of eager messages, in bytes.  credit.h has the protocol. */
struct weft_credit {
	/* As the sender. */
	uint64_t left;		 /* of `allowed` */
	uint64_t allowed;	 /* the total since OPEN */
	uint64_t next_credit_at; /* the total spent at which CREDIT is due */
	uint64_t peer_window;	 /* as its OPEN gave it */
	bool peer_full; /* it has said to send RTS instead of waiting */

	/* As the receiver. */
	bool told_full;
	bool starved;	      /* the peer is in rx.starved */
	int64_t until_return; /* may arrive before we send CREDIT */
	int64_t step;	      /* until_return just after the last CREDIT */
	int64_t window;	      /* what the peer may have unanswered */
	int64_t withheld;     /* not returned, because we are over the limit */
};

/* See park.h. */
enum weft_parking {
	WEFT_PARKING_NONE,
	WEFT_PARKING_ASKED,
	WEFT_PARKING_AGREED,
	WEFT_PARKING_DONE, /* the peer's timer disconnects */
};

/* See nudge.h. */
enum weft_nudge_state {
	WEFT_NUDGE_NEVER,  /* its transport has no doorbell */
	WEFT_NUDGE_ACTIVE, /* since the last check */
	WEFT_NUDGE_QUIET,
	WEFT_NUDGE_UNLISTED, /* it is not in ep->awaited_peers */
};

struct weft_nudge {
	enum weft_nudge_state state;
	uint64_t due; /* while it is quiet; 0 at first */
	LIST_ENTRY(weft_peer) link;
};

struct weft_connection {
	/* the transport's; NULL without a connection */
	struct weft_conn *handle;
	/* the transport's, or one that is always full */
	struct weft_cell_ring *ring;
	/* route->ops.send */
	int (*send)(struct weft_conn *conn, const struct weft_header *header,
		    const void *payload, size_t length);
	uint32_t flags; /* enum weft_transport_flag, of route and connection */
	/* plain successes that no REPLY has carried yet */
	uint32_t replies_owed;
	struct weft_credit credit;
	struct weft_stats stats; /* its counts of messages stay 0 */
	struct weft_route *route;
	struct weft_nudge nudge;

	/* Control frames for which the transport had no room, oldest first. */
	STAILQ_HEAD(, weft_deferred) deferred;
	size_t deferred_bytes;
	struct weft_quota quotas[WEFT_QUOTA_KINDS];

	/* A socket pair for an adopting transport to reach this endpoint, or
	 * -1. */
	int loop[2];
	/* See rails.h. */
	SLIST_HEAD(, weft_cm_sock) joining;
	uint64_t heard_at; /* once the socket is lost: when the peer last was */
	uint64_t bye_until; /* how long a parking waits for its BYE to leave */
	int peer_rail; /* the part of its keys that is for our one NIC, or -1 */
	enum weft_parking parking;
	bool sent_open, sent_bye;
	bool opened;	/* the peer's OPEN has come, and set what follows */
	bool receiving; /* its frames are handled, not dropped */
	/* The peer requires the transport's own atomics, where it has them. */
	bool native_atomics;
	size_t eager_limit,
		max_frame; /* longest eager message, and any payload */
	/* The stream's counts at OPEN.  The statistics take the difference. */
	uint64_t sent_at_open, received_at_open;
};

void weft_connection_init(struct weft_connection *conn);
void weft_connection_attach(struct weft_peer *peer, struct weft_route *route,
			    struct weft_conn *handle);
/* Disconnects.  If the peer has failed, this ends all that it had under way.
 * Otherwise it is parked, or the handshake goes on to another transport. */
void weft_connection_detach(struct weft_peer *peer);

/* The transport's unpack. */
int weft_connection_unpack(struct weft_peer *peer, const void *packed,
			   size_t length, struct weft_key **key);

/* Both sides have connected, so the first frame can go. */
void weft_connection_send_open(struct weft_peer *peer);
void weft_connection_on_open(struct weft_peer *peer,
			     const struct weft_frame *frame);
void weft_connection_send_bye(struct weft_peer *peer,
			      enum weft_bye_reason reason);
void weft_connection_on_bye(struct weft_peer *peer,
			    const struct weft_frame *frame);

#endif

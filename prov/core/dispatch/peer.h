/* Another endpoint, as known to this one.  Peers live apart from address
 * vectors: a server hears from a client before inserting it. */
#ifndef WEFT_DISPATCH_PEER_H
#define WEFT_DISPATCH_PEER_H

#include "base/log.h"
#include "dispatch/link.h"
#include "dispatch/route.h"

enum weft_peer_state {
	WEFT_PEER_IDLE,
	WEFT_PEER_MEETING,
	WEFT_PEER_READY,
	WEFT_PEER_DYING, /* what it sent is still being delivered */
	WEFT_PEER_FAILED,
};

struct weft_peer {
	/* Set together, from a transport's prepare or dial to its disconnect.
	 */
	struct weft_conn *conn;
	int (*send)(struct weft_conn *conn, const struct weft_header *header,
		    const void *payload, size_t length);
	struct weft_route *route;
	uint32_t flags; /* enum weft_transport_flag, of route and connection */

	struct weft_station *station;
	enum weft_peer_state state;
	unsigned int references;
	struct weft_name name;
	uint64_t incarnation;
	struct weft_link *link;
	struct weft_attempt *attempt; /* while we are the dialler */
	bool given_up;		      /* it had failed when it called us */

	uint64_t serial;  /* its count of calls when this connection began */
	uint64_t pong_at; /* when it last answered weft_peer_ping */
	bool pinged;	  /* and has not answered yet */

	/* What outlasts a failure. */
	bool was_ready, has_failed; /* ever */
	bool call_back;		    /* dial it even if nothing is posted */
	unsigned int failed_calls;  /* in a row */
	uint64_t next_call;	    /* the earliest time */

	/* About the latest failure. */
	bool hung_up; /* it closed the socket: it died, or disconnected */
	struct weft_farewell farewell;
	uint64_t trailing_until; /* when to stop waiting for its last frames */
	uint64_t trailed;	 /* the hook `received`, when that was set */
	int error;		 /* negative, from WEFT_PEER_DYING on */
	char *why;

	uint64_t due;
	LIST_ENTRY(weft_peer) timed;
	LIST_ENTRY(weft_peer) all;
	bool listed; /* in the table by name */
	UT_hash_handle hh;
};

struct weft_peer *weft_peer_find(struct weft_station *station,
				 const struct weft_name *name);
/* A second peer of one name stays out of the table. */
struct weft_peer *weft_peer_new(struct weft_station *station,
				const struct weft_name *name);

static inline void weft_peer_hold(struct weft_peer *peer)
{
	peer->references++;
}

/* A peer goes when it has neither references nor a connection. */
void weft_peer_drop(struct weft_peer *peer);

/* Starts to meet the peer, unless that is under way or done.  One that has
 * failed is dialled again, after a back-off. */
void weft_peer_reach(struct weft_peer *peer);
/* Its first frame has come, so the route works. */
void weft_peer_proved(struct weft_peer *peer);

/* Nothing is torn down until the station's next control call, so these are
 * safe from anywhere. */
void weft_peer_fail(struct weft_peer *peer, int status, const char *format, ...)
	WEFT_PRINTF(3, 4);
/* weft_host.fail: during the handshake this only ends one transport's turn. */
void weft_peer_route_failed(struct weft_peer *peer, int status,
			    const char *why);
/* No more frames will come from a dying peer. */
void weft_peer_stop_trailing(struct weft_peer *peer);
/* Tears down now, after delivering what has arrived.  Not from a callback. */
void weft_peer_bury(struct weft_peer *peer);
/* Lets a failed peer be met again. */
void weft_peer_revive(struct weft_peer *peer);
const char *weft_peer_why(const struct weft_peer *peer);

void weft_peer_doorbell(struct weft_peer *peer);
/* weft_host.has_hung_up. */
int weft_peer_has_hung_up(struct weft_peer *peer);
/* A peer with a socket that is running answers, which sets `pong_at`. */
void weft_peer_ping(struct weft_peer *peer);
void weft_peer_say_farewell(struct weft_peer *peer,
			    const struct weft_farewell *farewell);
void weft_peer_hear_farewell(struct weft_peer *peer,
			     const struct weft_farewell *farewell);
/* Descriptors travel ahead of the frame that speaks of them. */
int weft_peer_send_parcel(struct weft_peer *peer, const int *fds, int count);
bool weft_peer_take_parcel(struct weft_peer *peer, struct weft_parcel *parcel);

/* For the rest of this layer. */

/* With `unasked`, no operation waits for the result. */
void weft_peer_dial(struct weft_peer *peer, bool unasked);
void weft_peer_on_timer(struct weft_peer *peer);

void weft_peer_set_timer(struct weft_peer *peer, uint64_t due);
void weft_peer_attach(struct weft_peer *peer, struct weft_route *route,
		      struct weft_conn *conn);
void weft_peer_detach(struct weft_peer *peer);
void weft_peer_drop_link(struct weft_peer *peer);
void weft_peer_end_attempt(struct weft_peer *peer);
/* Polls its route first: it may have sent its first frames and closed. */
bool weft_peer_still_meeting(struct weft_peer *peer);
/* Acts on a note that may come at any time.  Returns false for other notes. */
bool weft_peer_handle_note(struct weft_peer *peer);
void weft_peer_read_link(struct weft_peer *peer);

#endif

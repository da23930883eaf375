/* Another endpoint, as known to this one.  Peers live apart from address
 * vectors: a server hears from a client before inserting it. */
#ifndef WEFT_EP_PEER_H
#define WEFT_EP_PEER_H

#include "cm/cm_sock.h"
#include "ep/backlog.h"
#include "ep/cache.h"
#include "ep/connection.h"
#include "ep/op.h"
#include "ep/stream.h"
#include "memory/gate.h"

enum {
	/* Besides WEFT_DONE and WEFT_RETRY: only news from the peer can help.
	 */
	WEFT_WAIT = 2,
	/* The most polls spent on delivering what has already arrived. */
	WEFT_DRAIN_POLLS = 1024,
};

/* Frames on a network may trail the news of their sender's death. */
#define WEFT_DRAIN_GRACE (100 * WEFT_MS)

enum weft_peer_state {
	WEFT_PEER_IDLE,
	WEFT_PEER_CONNECTING, /* the handshake is under way */
	WEFT_PEER_CONNECTED,
	/* failed, but its last frames are still delivered */
	WEFT_PEER_DRAINING,
	WEFT_PEER_FAILED,
};

/* What the fast paths would otherwise work out on each call.  Only
 * weft_peer_update_fast may make it allow more. */
struct weft_peer_fast {
	/* Shorter payloads may go straight to the transport.  0 while anything
	 * is queued that must go first. */
	size_t send_below;
	fi_addr_t source;   /* for completions: `user_id` with FI_SOURCE */
	uint32_t slow_mask; /* ORed into opcodes, to stop fast delivery */
};

/* The rkey last used, in the form that rma/fast.h needs.  Zero if none is. */
struct weft_fast_rkey {
	uint64_t key;
	uint64_t start; /* the address of the region's first byte */
	char *mapped;	/* that byte here, or NULL */
	/* The mapping's length if it allows that access, and otherwise 0. */
	uint64_t readable, writable, updatable;
	/* The offsets below which an 8-byte write, or sum, needs no other
	 * check.  0 if a counter is bound that must count it. */
	uint64_t put_below, add_below;
	bool frames_only; /* the target has said that frames do all the work */
};

/* For rma/. */
struct weft_peer_rma {
	/* As the initiator. */
	struct weft_fast_rkey fast;
	struct weft_gate *gate;	 /* the peer's, once it has given a mapping */
	uint64_t revocations;	 /* of mappings, that we have acted on */
	struct weft_rkey *rkeys; /* the rkey cache: a hash table by key */
	struct weft_rkey *last_rkey; /* what `fast` was made from, or NULL */
	/* Times that an rkey was dropped, and is worth asking for again. */
	uint32_t setbacks;
	/* ep->polls and the time at the end of the last access that bypassed
	 * it: see weft_rkey_bypasses_sleeper. */
	uint64_t bypass_polls, bypass_ended;
	uint64_t close_writes;	/* since the last stream of frames */
	uint64_t framed_writes; /* as counted at the last of those */
	size_t native_atomics;	/* under way */
	bool atomics_serial;	/* those must end before the next one starts */
	bool unflushed; /* a write has completed that may not be visible yet */
	int error;	/* a failure that no flush has returned yet */
	/* Under ep->orders_rma: a later operation could overtake the last one,
	 * unless that `pipelines` and the two have the same kind and key. */
	bool barrier, pipelines;
	enum weft_op_kind barrier_kind;
	uint64_t barrier_key;

	/* As the target. */
	struct weft_gate *own_gate; /* ours, once we have given a mapping */
	int holder_pid; /* of the process that has that gate, or 0 */
	struct weft_multimap rkey_holders; /* the keys it asked for, by key */
	size_t target_count; /* its rendezvous reads and writes under way */
	/* The encoded layout for its next request: a buffer of layout_size
	 * bytes, or NULL. */
	char *layout;
	size_t layout_size, layout_received;
	size_t layout_count; /* copies of that layout in the request */
};

struct weft_peer {
	struct weft_peer_fast fast;
	struct weft_ep *ep;
	enum weft_peer_state state;
	uint32_t generation; /* connections that have failed */
	struct weft_stream stream;
	struct weft_connection conn;
	struct weft_peer_rma rma;

	/* Its operations.  queue.h shows how they move between these. */
	struct weft_ops pending;   /* not started; strictly in order */
	struct weft_ops blocked;   /* older sends, for which it has no room */
	struct weft_ops unacked;   /* sent, but they could still die with us */
	struct weft_ops awaiting;  /* requests, in the order of their replies */
	struct weft_ops inflight;  /* waiting for the peer or the transport */
	struct weft_ops active;	   /* started, with more for the transport */
	struct weft_ops unflushed; /* puts that may not be visible yet */
	struct weft_ops flushing;  /* puts that the flush under way covers */
	size_t started[WEFT_VIAS]; /* operations under way, by enum weft_via */
	size_t op_count;	   /* posted and not completed */
	size_t rma_count;	   /* of those, RMA and atomics */
	size_t inject_count;	   /* of those, with FI_INJECT */
	size_t awaiting_count;	   /* replies due */
	size_t awaiting_bytes;	   /* and the payload that they will carry */
	struct weft_backlog backlog;
	bool last_was_rma; /* see weft_queue_order */
	bool scheduled;	   /* it is in tx.scheduled */
	TAILQ_ENTRY(weft_peer) scheduled_link;

	/* its unmatched RTS, by their id */
	struct weft_multimap unexpected_rts;
	bool has_directed_recvs; /* a posted receive may name it */
	LIST_ENTRY(weft_peer) starved_link;

	struct weft_name name;
	uint64_t incarnation; /* its endpoint's random number; 0 until known */
	fi_addr_t address; /* in the table, or FI_ADDR_NOTAVAIL if none is known
			    */
	fi_addr_t user_id; /* what completions report for that */
	struct weft_peer *kin; /* whom receives name it by: see kin.h */
	LIST_HEAD(, weft_peer) relatives; /* the others whose kin it is */
	LIST_ENTRY(weft_peer) relative_link;
	struct weft_keyed by_family; /* key 0 unless it is in ep->families */
	struct weft_alias *aliases;  /* see weft_peer_set_aliases */
	size_t alias_count;
	unsigned int bound; /* entries of ep->peers_by_addr */
	bool was_bound;
	uint64_t av_generation; /* the address table's, when last searched */

	/* For identity.c. */
	struct weft_keyed by_incarnation; /* key 0 unless it is in that table */
	uint64_t nonce, echo;		  /* for our HELLO */
	uint64_t doubted_at; /* when we began to check a claim to its name, or 0
			      */

	/* The way to it. */
	struct weft_name dial_name; /* `name`, or one that is known to work */
	struct in6_addr best_ip;    /* the address that last worked */
	bool reached;		    /* a call of ours has got through */
	/* Its call came from an address that it does not have, so the
	 * connection might not reopen. */
	bool behind_nat;

	struct weft_cache_entry cached;
	bool removed; /* from the address vector */
	uint64_t received_at_removal;
	bool parked;   /* its last connection was closed for being idle */
	bool kept_rts; /* one of either side's has outlasted that connection */
	STAILQ_HEAD(, weft_postponed) postponed; /* see weft_park_send */

	/* The handshake, and the socket that it leaves open. */
	struct weft_cm_sock *sock;    /* NULL if the transport needs none */
	struct weft_attempt *attempt; /* while we are the connecting side */
	uint64_t serial;  /* its count of attempts when this connection began */
	bool was_failed;  /* we had given it up when its request came */
	bool pinged;	  /* weft_peer_ping is unanswered */
	uint64_t pong_at; /* when it last answered */

	/* Reconnecting. */
	bool was_connected, has_failed; /* ever */
	bool reconnect;			/* even if nothing is posted */
	unsigned int failed_attempts;	/* in a row */
	uint64_t next_attempt;		/* the earliest time for one */

	/* The latest failure. */
	int error;	     /* negative, from WEFT_PEER_DRAINING on */
	char *why;	     /* allocated, or NULL */
	bool hung_up;	     /* it closed the socket: it died or disconnected */
	struct weft_bye bye; /* its last, or zero */
	uint64_t drain_until; /* when to stop waiting for its last frames */
	uint64_t drain_count; /* stream.received when that was set */

	/* addresses, messages and calls that hold it */
	unsigned int references;
	uint64_t timer_due; /* WEFT_NEVER unless in ep->timed_peers */
	LIST_ENTRY(weft_peer) timer_link, link;
	UT_hash_handle hh; /* in ep->peers_by_name */
};

static inline bool weft_peer_is_connected(const struct weft_peer *peer)
{
	return peer->state == WEFT_PEER_CONNECTED;
}

static inline const struct weft_transport_ops *
weft_peer_transport(const struct weft_peer *peer)
{
	return &peer->conn.route->ops;
}

static inline bool weft_peer_has(const struct weft_peer *peer,
				 enum weft_transport_flag flag)
{
	return peer->conn.flags & flag;
}

/* Whether a send may complete as soon as the transport has taken it. */
static inline bool weft_peer_completes_at_once(const struct weft_peer *peer)
{
	return peer->conn.flags &
	       (WEFT_TRANSPORT_SEND_DELIVERS | WEFT_TRANSPORT_SHARED_FATE);
}

/* Whether the peer would have to wake up for a frame. */
static inline bool weft_peer_is_asleep(const struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);

	return weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) && ops->flags &&
	       ops->flags(peer->conn.handle) & WEFT_TRANSPORT_ASLEEP;
}

/* Recomputes peer->fast. */
void weft_peer_update_fast(struct weft_peer *peer);
/* For assertions: whether peer->fast allows no more than it should. */
bool weft_peer_fast_is_valid(const struct weft_peer *peer);

struct weft_peer *weft_peer_find(struct weft_ep *ep,
				 const struct weft_name *name);
/* The peer of that name, which is made if need be.  NULL without memory. */
struct weft_peer *weft_peer_named(struct weft_ep *ep,
				  const struct weft_name *name);
/* There is none of that name yet. */
struct weft_peer *weft_peer_new(struct weft_ep *ep,
				const struct weft_name *name);

static inline void weft_peer_hold(struct weft_peer *peer)
{
	peer->references++;
}

/* A peer goes when it has no references, operations or connection. */
void weft_peer_drop(struct weft_peer *peer);

/* Nothing is torn down until the endpoint's next control call, so these are
 * safe from anywhere. */
void weft_peer_fail(struct weft_peer *peer, int status, const char *format, ...)
	WEFT_PRINTF(3, 4);
/* weft_host.fail: during the handshake this only ends one transport's turn. */
void weft_peer_transport_failed(struct weft_peer *peer, int status,
				const char *why);
/* No more frames will come from a draining peer. */
void weft_peer_stop_draining(struct weft_peer *peer);
/* Tears down now, after delivering what has arrived.  Not from a callback. */
void weft_peer_teardown(struct weft_peer *peer);
/* Lets a failed peer be connected again. */
void weft_peer_reset(struct weft_peer *peer);
const char *weft_peer_why(const struct weft_peer *peer);

void weft_peer_on_timer(struct weft_peer *peer);

void weft_peer_set_timer(struct weft_peer *peer, uint64_t due);

/* Drops whatever else the peer sends. */
void weft_peer_stop_receiving(struct weft_peer *peer);
/* The peer has broken the protocol. */
void weft_peer_reject(struct weft_peer *peer, const char *what);
void weft_peer_out_of_memory(struct weft_peer *peer);

/* Counts a message in the stream and in the statistics. */
WEFT_INLINE void weft_peer_count_send(struct weft_peer *peer, size_t length)
{
	peer->stream.sent++;
	peer->conn.stats.sends.bytes += length;
}

WEFT_INLINE void weft_peer_count_recvs(struct weft_peer *peer, size_t count,
				       size_t bytes)
{
	peer->stream.received += count;
	peer->conn.stats.receives.bytes += bytes;
}

#endif

/* All that an endpoint has under way with one peer. */
#ifndef WEFT_PROTOCOL_CHANNEL_H
#define WEFT_PROTOCOL_CHANNEL_H

#include "dispatch/peer.h"
#include "protocol/backlog.h"
#include "protocol/op.h"
#include "protocol/pace.h"
#include "protocol/quota.h"
#include "protocol/stats.h"
#include "protocol/stream.h"

enum {
	/* Besides WEFT_DONE and WEFT_RETRY: only news from the peer can help.
	 */
	WEFT_WAIT = 2,
	WEFT_AWAITING_MAX = 1024,
	WEFT_AWAITING_BYTES = 1 << 20,
};

/* What a put or a fetch-add of one word needs of a grant.  Offsets below the
 * limits take one, of which no counter need hear.  A fetch-add has a queue. */
struct weft_words {
	uint64_t key, start;
	uint64_t put_below, add_below;
	char *mapped;
};

struct weft_channel {
	/* Shorter messages may go straight to the transport; 0 while anything
	 * else must go first. */
	size_t quick_below;
	size_t complete_below;	 /* the same, for those that then complete */
	uint64_t spent, allowed; /* credit, since the connection was made */
	int64_t until_credit;	 /* what may arrive before we return some */
	struct weft_engine *engine;
	fi_addr_t address; /* or FI_ADDR_NOTAVAIL if not known yet */
	fi_addr_t source;  /* the same, if completions may tell it */
	bool hearing;	   /* the peer has opened, and kept to the protocol */
	uint32_t wary; /* all ones while no message may take the quick path */
	size_t started[WEFT_WAYS];
	struct weft_grant *last_grant;
	struct weft_words words; /* a copy of its own, or zeros */
	struct weft_op
		*run; /* the last of `awaiting`, if injects may join it */
	struct weft_gate *gate; /* the peer's */
	uint64_t revocations;	/* those that we have acted on */
	struct weft_tally tally;
	struct weft_peer peer;

	struct weft_ops posted; /* not started; strictly in order */
	struct weft_ops held; /* older sends, for which the peer has no room */
	struct weft_ops leaving;   /* sends that could still die with us */
	struct weft_ops awaiting;  /* requests, in the order of their replies */
	struct weft_ops inflight;  /* waiting for the peer or the transport */
	struct weft_ops streams;   /* started, with more for the transport */
	struct weft_ops unflushed; /* puts that may not be visible yet */
	struct weft_ops flushing;
	STAILQ_HEAD(, weft_deferred) deferred; /* frames that need no credit */
	size_t deferred_bytes;
	size_t pending, one_sided, copies; /* posted or started */
	size_t awaiting_count, awaiting_bytes;
	size_t atomics; /* native ones under way */
	bool serial;	/* one of them must end before the next starts */
	uint32_t owed;	/* plain successes not yet replied to */
	int one_sided_error;

	size_t eager_limit, max_frame;
	bool native_atomics, greeted, said_bye;
	uint32_t life; /* counts connections */
	uint64_t book_generation;

	bool peer_full, told_full;
	int64_t window, withheld, credit_step;
	uint64_t peer_window;
	/* The peer sends no credit before `spent` gets here. */
	uint64_t horizon;
	struct weft_multimap offered; /* its kept offers, by their id */
	size_t serving;		      /* its long reads and writes */
	struct weft_quota quotas[WEFT_RATIONED];
	struct weft_backlog backlog;
	struct weft_stream stream;
	bool opened;  /* this connection has carried a frame to us */
	bool awaited; /* a posted receive may name it */

	struct weft_pace pace;

	struct weft_grant *grants;
	struct weft_gate *own_gate;
	struct weft_multimap holders; /* by key */
	char *shape;		      /* the encoding received so far */
	size_t shape_length, shape_size, shape_count;

	bool busy, starved;
	TAILQ_ENTRY(weft_channel) busy_link;
	LIST_ENTRY(weft_channel) starved_link;
};

/* An initialiser that lists all of a channel's queues of operations. */
#define WEFT_CHANNEL_QUEUES(channel)                                           \
	{                                                                      \
		&(channel)->awaiting, &(channel)->flushing,                    \
			&(channel)->unflushed, &(channel)->inflight,           \
			&(channel)->streams, &(channel)->leaving,              \
			&(channel)->held, &(channel)->posted                   \
	}

static inline struct weft_channel *weft_channel_of(struct weft_peer *peer)
{
	return weft_container(peer, struct weft_channel, peer);
}

static inline bool weft_channel_is_ready(const struct weft_channel *channel)
{
	return channel->peer.state == WEFT_PEER_READY;
}

static inline const struct weft_transport_ops *
weft_channel_ops(const struct weft_channel *channel)
{
	return &channel->peer.route->ops;
}

static inline bool weft_channel_has(const struct weft_channel *channel,
				    enum weft_transport_flag flag)
{
	return channel->peer.flags & flag;
}

/* Whether a send may complete as soon as the transport has taken it. */
static inline bool
weft_channel_completes_at_once(const struct weft_channel *channel)
{
	return channel->peer.flags &
	       (WEFT_TRANSPORT_SEND_DELIVERS | WEFT_TRANSPORT_SHARED_FATE);
}

/* Whether the next operation posted may start at once. */
static inline bool weft_channel_is_clear(const struct weft_channel *channel)
{
	return weft_channel_is_ready(channel) &&
	       TAILQ_EMPTY(&channel->posted) &&
	       STAILQ_EMPTY(&channel->deferred);
}

/* Something is queued, so no message may go straight to the transport. */
static inline void weft_channel_close_quick_path(struct weft_channel *channel)
{
	channel->quick_below = channel->complete_below = 0;
}

/* Recomputes `quick_below`, `complete_below`, `source` and `wary`. */
void weft_channel_update(struct weft_channel *channel);
/* Has weft_channel_push called by the end of the next poll. */
void weft_channel_stir(struct weft_channel *channel);
/* Hands the transport whatever can go.  Returns how much went. */
int weft_channel_push(struct weft_channel *channel);

/* Something has happened that a posted operation may have waited for. */
static inline void weft_channel_resume(struct weft_channel *channel)
{
	if (unlikely(!TAILQ_EMPTY(&channel->posted)))
		weft_channel_stir(channel);
}

/* Makes sure that there is room for another operation, and that the peer is
 * connected or being met.  If that fails, the operation's completion says so.
 */
int weft_channel_admit(struct weft_channel *channel);
/* Starts an operation or queues it. */
void weft_channel_post(struct weft_op *op);
/* Counts it as started, and moves it to `queue`. */
void weft_channel_begin(struct weft_op *op, enum weft_way way,
			struct weft_ops *queue);
/* Puts a started operation back at the front of `posted`. */
void weft_channel_restart(struct weft_op *op);
/* Asks for a reply to the messages sent since the last time. */
int weft_channel_ping(struct weft_channel *channel);
/* Ends every operation that the channel holds. */
void weft_channel_abandon(struct weft_channel *channel, int status);

/* Drops whatever else the peer sends. */
void weft_channel_stop_hearing(struct weft_channel *channel);
/* The peer has broken the protocol. */
void weft_channel_reject(struct weft_channel *channel, const char *what);
void weft_channel_out_of_memory(struct weft_channel *channel);

#endif

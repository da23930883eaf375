/* An endpoint.  Its lock guards all of it, its contexts and its peers, unless a
 * field says otherwise. */
#ifndef WEFT_EP_EP_H
#define WEFT_EP_EP_H

#include "base/churn.h"
#include "base/lock.h"
#include "cm/av_table.h"
#include "cm/listener.h"
#include "ep/context.h"
#include "ep/domain.h"
#include "ep/peer.h"
#include "ep/stream_cache.h"

/* What a poll must do besides calling the first transport. */
enum weft_work {
	WEFT_WORK_SCHEDULED = 1 << 0, /* push the peers in tx.scheduled */
	WEFT_WORK_ROUTES = 1 << 1,    /* poll the other open transports */
	/* take progress back from the service thread, or leave it on standby */
	WEFT_WORK_ASYNC = 1 << 2,
	/* Only the application's threads may call the transports, so they do
	 * the service thread's work. */
	WEFT_WORK_MANUAL = 1 << 3,
	WEFT_WORK_COLLECTIVE = 1 << 4, /* open a transport that was put off */
	/* see whether refused CQ data now has room */
	WEFT_WORK_CQ_DATA = 1 << 5,
	WEFT_WORK_PROTOCOLS = 1 << 6, /* call each protocol's `progress` */
};

/* A folder above this one that keeps state in endpoints and peers. */
struct weft_protocol {
	/* Optional.  Returns 0 or -FI_ENOMEM; close follows either way. */
	int (*open)(struct weft_ep *ep);
	/* Optional.  Called after a poll that WEFT_WORK_PROTOCOLS was set for,
	 * where it may post.  Returns how much happened. */
	int (*progress)(struct weft_ep *ep);
	/* Optional.  A connection has opened. */
	void (*peer_connected)(struct weft_peer *peer);
	/* Optional.  The connection has ended, and the peer's queues are empty.
	 */
	void (*peer_lost)(struct weft_peer *peer, int status);
	/* Optional.  Whether its connection is in use, though no operation is
	 * under way. */
	bool (*is_busy)(struct weft_peer *peer);
	/* Optional.  The connection has ended, and nothing is lost. */
	void (*peer_parked)(struct weft_peer *peer);
	/* Optional.  See weft_peer_check_bound. */
	void (*peer_removed)(struct weft_peer *peer);
	/* Optional.  See weft_peer_merge. */
	void (*peer_merged)(struct weft_peer *from, struct weft_peer *into);
	/* Optional.  A connected endpoint will get no more messages. */
	void (*ended)(struct weft_ep *ep);
	/* Optional.  Visits the operations that are in no peer's queue. */
	void (*visit_ops)(struct weft_ep *ep,
			  void (*visit)(struct weft_ep *ep,
					struct weft_op *op));
	/* Every peer is lost by now, and the transports are still open. */
	void (*close)(struct weft_ep *ep);
};

/* For rma/. */
struct weft_ep_rma {
	struct weft_mr_ref *mr_refs;	 /* a hash table by key */
	struct weft_mr_ref *last_mr_ref; /* the one last looked up, or NULL */
	LIST_HEAD(, weft_mr_ref) closing_mr_refs;
	/* Given up, but the application may have a pointer into the mapping. */
	LIST_HEAD(, weft_rkey) retained_rkeys;
	uint32_t *key_uses;	       /* of keys that are not cached yet */
	struct weft_multimap mappings; /* of peers' heaps, by inode */
};

/* For coll/. */
struct weft_ep_coll {
	struct weft_multimap groups; /* by their address */
	struct weft_multimap joins;  /* counts of joins, by their members */
	TAILQ_HEAD(, weft_group) runnable;
	size_t under_way; /* operations, which may wait for a message */
};

/* For cancel.c. */
struct weft_ep_cancel {
	struct weft_multimap by_context; /* the application's operations */
	/* posts until that index is dropped; 0: there is none */
	size_t index_posts_left;
	struct weft_multimap in_progress; /* cancelled after they had started */
	uint64_t due;			  /* when to check on those */
};

/* For progress.c.  Only the service thread writes what is not atomic, but
 * for `rung`. */
struct weft_ep_async {
	struct weft_client client;
	/* ep->polls when a caller went to sleep */
	_Atomic uint64_t handed_over;
	atomic_bool control_ready; /* a socket or timer awaits the next poll */
	uint64_t seen_polls,
		seen_at; /* the last change of ep->polls, and when */
	uint64_t tick;	 /* nanoseconds between looks at ep->polls */
	/* and between polls of transports that cannot sleep */
	uint64_t backoff;
	/* when sleepers were last woken for manual progress */
	uint64_t woke_at;
	bool rung;	  /* a doorbell has come since the thread last polled */
	uint32_t age;	  /* the coarse clock of stall warnings */
	uint64_t age_due; /* when that next ticks */
	/* a connection has relied on acknowledgements */
	atomic_bool needs_sweep;
	uint64_t sweep_due; /* of the next weft_delivery_sweep */
};

/* For standby.c. */
struct weft_ep_standby {
	_Atomic uint32_t requests; /* that have been served, by anyone */
	atomic_bool on;
	/* Finds that do not need the thread, and polls that follow another at
	 * once and find nothing, until the standby ends. */
	unsigned int finds_left, spins_left;
	uint64_t polled_at;
	unsigned int waits; /* such polls in a row that await its own RMA */
	unsigned int pausing_turns; /* left: see PAUSING_TURNS */
	bool may_pause;		    /* the thread will come back unwoken */
	atomic_bool streamed;	    /* since the thread last looked */
	/* Only the service thread uses these counts of requests. */
	uint32_t after_turn, at_look;
	struct weft_crowding crowding;
};

/* An address vector, queue or counter that is bound.  See fabric/ep_list.h. */
struct weft_binding {
	struct weft_ep_list *list;   /* NULL: not bound */
	struct weft_ep_entry *entry; /* NULL if another binding owns it */
};

/* An fi_addr_t may name a receive context in its top bits.  A *slot* has that
 * member in its bottom bits instead, and is what the data paths call an
 * address. Without rx_ctx_bits the two are the same. */
struct weft_addressing {
	fi_addr_t number_mask; /* the bits that index the address table */
	fi_addr_t last_addr; /* the highest whose member a slot has room for */
	/* Slots for each number.  With one connection it is 0, so that any
	 * address will do. */
	fi_addr_t stride;
	/* A context mostly talks to those with its own index, so theirs is the
	 * shortest way.  That raises the put rate of two threads by a tenth. */
	fi_addr_t usual_member, usual_addr;
	fi_addr_t usual_last; /* the highest number that goes that way */
	uint8_t number_bits;  /* 64 less rx_ctx_bits */
	uint8_t member_bits; /* those of rx_ctx_bits that a slot has room for */
	uint8_t last_member; /* the highest among the peers so far */
};

enum weft_direction {
	WEFT_TX,
	WEFT_RX,
	WEFT_DIRECTIONS,
};

/* What the application holds: the endpoint's own, an alias, or a context of a
 * scalable endpoint.  See fabric/forward.c. */
struct weft_handle {
	struct fid_ep fid;
	struct weft_ep *ep;
	/* Its calls cannot go straight on to the endpoint's own. */
	bool detour[WEFT_DIRECTIONS];
	bool lacks_queue[WEFT_DIRECTIONS];
	uint64_t *alias_flags; /* by direction; NULL unless it is an alias */
	atomic_uint aliases;   /* that are open on it */
};

/* For the application's event queue. */
struct weft_event {
	uint32_t type;
	struct fid *fid;
	void *context;
	int status; /* negative for an error */
	/* Private data.  An error without it has a text instead. */
	const void *data;
	size_t size;
	const char *text;
};

struct weft_ep {
	struct weft_handle handle;
	struct weft_lock lock;
	struct weft_peer **peers_by_addr; /* by slot; NULL until used */
	size_t addr_count;
	/* The poll and interface of the first open transport. */
	int (*poll)(struct weft_iface *iface);
	struct weft_iface *iface;
	_Atomic uint64_t polls; /* by the application; read without the lock */
	unsigned int work;	/* enum weft_work */
	bool enabled;		/* from fi_enable until fi_close */
	bool exiting;		/* the process's exit handler has run */
	bool hmem; /* a buffer may be device memory without saying so */
	bool pins; /* an open transport registers memory */
	/* The application has asked for order among all RMA and atomics, and
	 * between those and sends. */
	bool orders_rma, orders_sends;
	/* Under the latter, whether sends follow RMA, and RMA follows sends. */
	bool follows_other_kind[2];
	fi_addr_t last_removed; /* see weft_ep_follow_removals */
	uint64_t caps;
	/* FI_REMOTE_READ and FI_REMOTE_WRITE, as allowed */
	uint64_t remote_access;
	struct weft_ep_standby standby;
	LIST_HEAD(, weft_peer) awaited_peers; /* see nudge.h */
	struct weft_tx_ctx tx;
	struct weft_rx_ctx rx;
	struct weft_ep_rma rma;
	struct weft_ep_coll coll;
	struct weft_ep_cancel cancel;
	char *bounce; /* WEFT_EAGER_MAX bytes, for use within one call */

	struct weft_domain *domain;
	LIST_ENTRY(weft_ep) link; /* in domain->eps, under the domain's mutex */
	const struct weft_protocol *const *protocols; /* ending in NULL */
	struct weft_av_table *av_table;
	struct weft_addressing addressing;
	struct weft_eq *eq;
	void (*post_event)(struct weft_ep *ep, const struct weft_event *event);
	LIST_ENTRY(weft_ep) eq_link; /* see weft_eq_add_polled */
	bool eq_polls;
	bool datagram;			  /* FI_EP_DGRAM */
	struct weft_connected *connected; /* FI_EP_MSG, or NULL */
	bool shutting_down;		  /* fi_shutdown has begun */
	struct weft_scalable *scalable;	  /* that it is a member of, or NULL */
	unsigned int member;
	struct weft_binding av, cqs[WEFT_DIRECTIONS],
		counters[WEFT_DIRECTIONS * WEFT_CNTR_KINDS];
	atomic_uint references; /* the application's, and each list entry's */

	struct weft_name src_addr;     /* the address asked for, if any */
	struct weft_listener listener; /* has the address in use */
	int epoll_fd; /* the listener's and the peers' sockets */
	/* the next timer; read without the lock */
	_Atomic uint64_t control_due;
	uint64_t attempts; /* at reconnecting, so far: see weft_hello.serial */
	struct weft_peer *peers_by_name;
	struct weft_multimap peers_by_incarnation; /* those named by service */
	struct weft_multimap families;		   /* see kin.h */
	struct weft_multimap aliases; /* see weft_peer_set_aliases */
	LIST_HEAD(, weft_peer) peers, timed_peers;
	struct weft_cache cache;
	uint64_t silence_due; /* of the next weft_peers_check_silence */
	struct weft_stream_cache stream_cache;
	struct weft_ep_async async;
	/* whether the polling thread shares its core */
	struct weft_churn churn;

	struct weft_routes routes;
	/* By route: the traffic of ended connections, and whether any opened.
	 */
	struct weft_stats past_stats[WEFT_ROUTE_MAX];
	bool route_used[WEFT_ROUTE_MAX];
};

/* For an endpoint's own handle. */
static inline struct weft_ep *weft_ep_of(struct fid_ep *fid)
{
	return weft_container(fid, struct weft_ep, handle.fid);
}

/* Who is told of a receive that no message has matched.  A shared context
 * without a queue has that of its first sharer. */
static inline struct weft_ep *weft_ep_reporter(struct weft_ep *ep)
{
	struct weft_ep *sharer = TAILQ_FIRST(&ep->rx.sharers);

	return sharer && !ep->rx.base.ring ? sharer : ep;
}

/* Whether the application still cares for what becomes of its messages. */
static inline bool weft_ep_is_open(const struct weft_ep *ep)
{
	return ep->enabled && !ep->shutting_down;
}

WEFT_INLINE struct weft_ctx *weft_ep_ctx(struct weft_ep *ep,
					 enum weft_direction direction)
{
	return direction == WEFT_TX ? &ep->tx.base : &ep->rx.base;
}

/* These two take the lock themselves.  The endpoint starts zeroed, but for its
 * domain, protocols and attributes. */
int weft_ep_init(struct weft_ep *ep, const struct weft_host *host, char *why);
/* Leaves the lock for the caller to destroy.  Polling stays harmless. */
void weft_ep_close(struct weft_ep *ep);

/* The same two for a shared receive context.  It closes once it has no sharers.
 */
int weft_ep_init_shared(struct weft_ep *ep);
void weft_ep_close_shared(struct weft_ep *ep);

/* Takes an address, unless it has one.  Logs why it cannot. */
int weft_ep_listen(struct weft_ep *ep);
/* It is listening, and has its address vector, queues and counters. */
int weft_ep_enable(struct weft_ep *ep, char *why);
/* weft_route_open, and has the endpoint's polls include the route. */
int weft_ep_open_route(struct weft_ep *ep, struct weft_route *route, char *why);
/* Opens the transports that wait for other processes. */
void weft_ep_open_collective(struct weft_ep *ep);
/* weft_handshake_start, with those open. */
void weft_ep_connect(struct weft_peer *peer);

/* Each protocol's visit_ops. */
void weft_ep_visit_ops(struct weft_ep *ep,
		       void (*visit)(struct weft_ep *ep, struct weft_op *op));

/* For weft_ep_classify.  It asks the region of buffer->desc, if it may. */
int weft_registrar_classify(struct weft_domain *domain,
			    struct weft_buffer *buffer);

/* Finds out what kind of memory a buffer of the application's is. */
WEFT_INLINE int weft_ep_classify(struct weft_ep *ep, struct weft_buffer *buffer)
{
	if (likely(!ep->hmem && weft_buffer_is_plain(buffer) &&
		   !weft_desc_is_device(buffer->desc) &&
		   !weft_pointer_is_foreign(weft_buffer_base(buffer))))
		return 0;
	return weft_registrar_classify(ep->domain, buffer);
}

static inline struct weft_ep *weft_route_ep(const struct weft_route *route)
{
	return weft_container(route->set, struct weft_ep, routes);
}

#endif

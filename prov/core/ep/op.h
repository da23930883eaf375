/*
 * An operation that could not end within the call or frame that began it.
 *
 * This folder queues, counts and frees operations.  What each kind does is up
 * to its weft_op_type, which msg/, rma/ and rndv/ define.
 */
#ifndef WEFT_EP_OP_H
#define WEFT_EP_OP_H

#include "base/pool.h"
#include "ep/match_queue.h"
#include "ep/wire.h"
#include "memory/layout.h"

enum weft_op_kind {
	/* The application's, which fi_cancel can name. */
	WEFT_OP_RECV,
	WEFT_OP_SEND,
	WEFT_OP_WRITE,
	WEFT_OP_READ,
	WEFT_OP_ATOMIC,

	WEFT_OP_GROUP,	/* the parent of an RMA operation's pieces */
	WEFT_OP_PING,	/* ends when all earlier frames have arrived */
	WEFT_OP_MARKER, /* ends when all earlier RMA operations have */
	WEFT_OP_TARGET, /* the target's side of an RMA rendezvous */
	WEFT_OP_FLUSH,	/* a call of the transport's flush */

	/* A range of the parent's rendezvous, by the way that it moves. */
	WEFT_OP_DATA,
	WEFT_OP_PUT,
	WEFT_OP_GET,
};

struct weft_ep;

/* In the flags of an operation that Weft has posted itself.  Its context is a
 * weft_owner, which hears of its end in place of the queue and counter.
 * libfabric leaves this bit to providers. */
#define WEFT_OWNED (UINT64_C(1) << 61)
/* With FI_FENCE: it keeps a message order, and need not wait for receives. */
#define WEFT_ORDERED (UINT64_C(1) << 62)

struct weft_completion;

struct weft_owner {
	/* It may be called from a transport's callback, so it must not post. */
	void (*done)(struct weft_owner *owner, struct weft_ep *ep,
		     const struct weft_completion *completion);
};

/* A slot is NULL if its event cannot happen to the kind, or needs no action. */
struct weft_op_type {
	enum weft_op_kind kind;
	const char *name; /* for stall warnings, which skip those without one */

	/* It has reached the front of peer->pending.  Returns WEFT_DONE once it
	 * has left that queue, WEFT_RETRY or WEFT_WAIT. */
	int (*start)(struct weft_op *op);
	/* It is at the front of peer->active.  Adds the work done to *moved,
	 * and returns WEFT_DONE once it has left that queue, or WEFT_RETRY. */
	int (*step)(struct weft_op *op, int *moved);
	/* The transport's put, get or atomic for it has ended. */
	void (*native_done)(struct weft_op *op, int status);
	/* Tells whoever waits for it.  The caller frees it. */
	void (*complete)(struct weft_op *op, int status);
	/* fi_cancel has named it.  Returns false to pass on to the next
	 * operation with that context. */
	bool (*cancel)(struct weft_ep *ep, struct weft_op *op);
	/* It is being freed: drops what its member of the union holds. */
	void (*release)(struct weft_op *op);
};

/* How a started operation travels.  Order holds only within one of these. */
enum weft_via {
	WEFT_VIA_NONE,
	WEFT_VIA_MESSAGE, /* a send or ping that the peer must answer */
	WEFT_VIA_FRAMES,  /* RMA that the target's core serves */
	WEFT_VIA_NATIVE,  /* RMA by the transport's own calls */
	WEFT_VIAS,
};

/* Its side in a rendezvous, which decides the frames that may name it. */
enum weft_role {
	WEFT_ROLE_NONE,
	WEFT_ROLE_SOURCE,
	WEFT_ROLE_READER, /* has sent READ_REQ; the RTS makes it a sink */
	WEFT_ROLE_SINK,
};

struct weft_op_recv {
	struct weft_match match;
	/* The buffer, if the fast path may deliver to it.  Otherwise fast_len
	 * is -1.  The fast path sets only these, `match`, the flags and the
	 * context. */
	void *fast_buf;
	ptrdiff_t fast_len;
	uint64_t data;	/* the matched message's CQ data */
	size_t msg_len; /* and its length, or 0 if none has matched */
	size_t used;	/* bytes of a multi-receive given to messages */
	bool retired;	/* a multi-receive takes no more messages */
};

struct weft_op_send {
	uint64_t tag, data;
	uint64_t credit_before; /* weft_credit_spent before its frame */
};

/* A write, read or atomic, at the initiator or the target. */
struct weft_op_rma {
	uint64_t key, address;
	/* for the target's completion queue */
	struct weft_wire_cq_data cq_data;
	struct weft_rkey *rkey;	    /* held while the transport uses it */
	struct weft_mr_ref *mr_ref; /* held while the target serves it */
	struct weft_layout *layout; /* of the remote side, or NULL */
	uint8_t wire_flags;	    /* enum weft_frame_flag */
	bool frames_only; /* a native call failed, or the key is unknown */
	bool mergeable; /* an inject that later ones may join: see `repeats` */

	/* With a layout: its copies, and the bytes of its encoding sent. */
	size_t layout_count, layout_sent;

	uint8_t datatype, operation; /* an atomic's fi_datatype and fi_op */
	uint32_t count;		     /* and its elements */
	uint64_t expected;	     /* by the next native compare-and-swap */
	uint64_t fetched;	     /* written by the transport's atomic */
};

/* A part of a rendezvous: the parent's bytes from op->offset to `end`. */
struct weft_op_range {
	size_t end;
	uint64_t address; /* of the first byte at the peer, for PUT or GET */
	struct weft_key *key; /* owned; NULL for frames */
	unsigned int
		turn; /* of a piece, or WEFT_PIECE_TURNS: see rndv/piece.h */
};

/* For any operation whose payload moves by rendezvous. */
struct weft_op_rndv {
	/* The registrations by which the transport reaches the buffer, or NULL.
	 * A part and a native read or write hold theirs here too. */
	struct weft_registration *exposed;
	uint32_t remote_id;   /* of the other side's operation */
	uint8_t role;	      /* enum weft_role */
	uint8_t native_parts; /* parts that the transport is moving */
	bool exported;	      /* the peer may copy from its device memory */
	bool in_pieces : 1;   /* a source that has offered that */
	unsigned int
		turns_asked : 7; /* a bit for each piece that a sink awaits */
};

TAILQ_HEAD(weft_ops, weft_op);

struct weft_op {
	/* A receive on the fast path touches only the first two cache lines. */
	struct weft_pooled pooled;
	uint64_t flags; /* libfabric's */
	void *context;
	union {
		struct weft_op_recv recv;
		struct weft_op_send send;
		struct weft_op_rma rma;
		struct weft_op_range range;
	};
	const struct weft_op_type *type;
	enum weft_op_kind kind;	   /* type->kind */
	uint32_t posted_age;	   /* ep->async.age when it was made */
	struct weft_buffer buffer; /* an atomic's takes the result */
	TAILQ_ENTRY(weft_op) link;
	uint64_t seq; /* a send's number in its stream; a ping's last message */
	/* The next byte of a part or a native atomic.  In a rendezvous, the
	 * bytes so far that no frame carried. */
	size_t offset;
	size_t sink_length, sink_remaining; /* bytes accepted, and still due */
	size_t sink_asked;	      /* the end of the last piece asked for */
	struct weft_keyed by_context; /* key 0 unless cancel.c has indexed it */
	_Alignas(16) char small[32];

	/* From here on, a free operation is zero. */
	struct weft_peer *peer; /* NULL for a receive that has not matched */
	struct weft_ops *queue; /* the peer's queue that it is in, or NULL */
	struct weft_op *parent;
	char *copy;	/* injected bytes or operands: `small`, or allocated */
	int status;	/* the first failure among its parts */
	uint32_t parts; /* operations that have it as their parent */
	uint32_t repeats;  /* further injects that it stands for */
	uint8_t via;	   /* enum weft_via */
	bool counted;	   /* in peer->op_count */
	bool fast_request; /* it holds nothing, and is in no index */
	bool warned;	   /* a stall warning has covered it */
	bool merged;	   /* it has stood for several injects */
	/* Cancelled and reported, though the peer may still name it.  Of its
	 * buffer only the length is left. */
	bool detached;
	struct weft_op_rndv rndv;

	uint64_t cancelled_at; /* when fi_cancel named it, or 0 */
};

static inline bool weft_op_is_rma(const struct weft_op *op)
{
	return op->kind >= WEFT_OP_WRITE && op->kind <= WEFT_OP_ATOMIC;
}

/* What frames call it.  The low bit tells the two contexts' pools apart. */
static inline uint32_t weft_op_id(const struct weft_op *op)
{
	return op->pooled.id << 1 | (op->kind == WEFT_OP_RECV);
}

/* It counts as done when it is posted. */
static inline bool weft_op_is_silent_inject(const struct weft_op *op)
{
	return (op->flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT;
}

static inline bool weft_op_is_inject(const struct weft_op *op)
{
	return op->kind == WEFT_OP_SEND && weft_op_is_silent_inject(op);
}

/* Takes it off its queue, if any, and appends it to `queue`, if not NULL. */
WEFT_INLINE void weft_op_move(struct weft_op *op, struct weft_ops *queue)
{
	if (op->queue)
		TAILQ_REMOVE(op->queue, op, link);
	op->queue = queue;
	if (queue)
		TAILQ_INSERT_TAIL(queue, op, link);
}

/* From the transmit context's pool, with an empty buffer and no flags.  Its
 * member of the union is the caller's to set.  NULL without memory. */
struct weft_op *weft_op_new(struct weft_peer *peer,
			    const struct weft_op_type *type);
/* The operation that a peer names, if it is the peer's to name. */
struct weft_op *weft_op_find(struct weft_peer *peer, uint64_t id,
			     enum weft_role role);
/* Points op->copy at `size` bytes. */
int weft_op_make_room(struct weft_op *op, size_t size);
/* Makes it independent of the application's buffer. */
int weft_op_copy_buffer(struct weft_op *op);
/* Lets go of its registrations. */
void weft_op_deregister(struct weft_op *op);
void weft_op_free(struct weft_ep *ep, struct weft_op *op);
/* Reports it as cancelled, and leaves it `detached`. */
void weft_op_detach(struct weft_op *op);
/* Reports it to whoever waits for it, and frees it. */
void weft_op_finish(struct weft_op *op, int status);

#endif

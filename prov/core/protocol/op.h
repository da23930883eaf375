/* An operation that could not end within the call or frame that began it. */
#ifndef WEFT_PROTOCOL_OP_H
#define WEFT_PROTOCOL_OP_H

#include "base/pool.h"
#include "memory/buffer.h"
#include "protocol/match.h"
#include "protocol/wire.h"

enum weft_op_kind {
	WEFT_OP_FREE,
	WEFT_OP_RECEIVE,
	WEFT_OP_SEND,
	WEFT_OP_WRITE, /* these three are the one-sided kinds */
	WEFT_OP_READ,
	WEFT_OP_ATOMIC,
	WEFT_OP_GROUP,	/* the parent of a one-sided operation's pieces */
	WEFT_OP_PING,	/* ends when all earlier frames have arrived */
	WEFT_OP_MARKER, /* ends when all earlier one-sided operations have */
	WEFT_OP_SERVE,	/* the target's side of a long write or read */
	WEFT_OP_STREAM, /* these three move a range of their parent's transfer
			 */
	WEFT_OP_PUT,
	WEFT_OP_GET,
	WEFT_OP_FLUSH,
};

/* How a started operation travels.  Each channel counts them. */
enum weft_way {
	WEFT_WAY_NONE,
	WEFT_WAY_MESSAGE,
	WEFT_WAY_FRAMES,
	WEFT_WAY_NATIVE,
	WEFT_WAYS,
};

/* Which frames may name it. */
enum weft_role {
	WEFT_ROLE_NONE,
	WEFT_ROLE_SOURCE,
	WEFT_ROLE_READER, /* until the source answers */
	WEFT_ROLE_SINK,
};

TAILQ_HEAD(weft_ops, weft_op);

struct weft_op {
	/* A plain receive touches only the first two cache lines. */
	struct weft_pooled pooled;
	struct weft_match match; /* a send uses the tag */
	uint64_t flags;		 /* libfabric's */
	void *context;
	enum weft_op_kind kind;
	ptrdiff_t quick_room; /* for weft_receive_quickly; -1: not for it */
	struct weft_buffer buffer; /* an atomic's is for the result */

	TAILQ_ENTRY(weft_op) link;
	uint64_t key, address;
	struct weft_wire_event event;
	uint8_t datatype, operation;
	uint32_t count; /* of an atomic's elements */
	uint32_t peer_id;
	uint32_t born; /* in the engine's ages */
	size_t offset, end, remaining;
	uint64_t number;       /* a started message's or ping's: see stream.h */
	uint64_t seen, answer; /* a native atomic's values */
	_Alignas(16) char small[32];

	/* From here on, a free operation is zero. */
	struct weft_channel *channel;
	struct weft_ops *queue;
	struct weft_op *parent;
	char *copy; /* injected bytes or operands: `small`, or allocated */
	int status;
	uint32_t parts;
	uint32_t repeats; /* further injects that it stands for */
	uint8_t way, role, wire_flags;
	bool counted; /* against the channel's window */
	bool framed;  /* native calls have failed it */
	bool retired; /* a multi-receive that takes no more messages */
	bool warned;
	bool light;    /* a request of weft_reply_await_lightly */
	bool merged;   /* it has had `repeats` */
	bool exported; /* the peer may copy from its device memory */
	/* Cancelled and reported, though the peer may still name it.  Of its
	 * buffer only the length is left. */
	bool detached;
	uint8_t native_parts; /* of `parts`, those that the transport holds */
	struct weft_keyed by_context; /* key 0 unless cancel.c has it */
	uint64_t cancelled_at;	      /* when fi_cancel named it, or 0 */
	struct weft_memory *exposed;
	struct weft_key *unpacked;
	struct weft_grant *grant;
	struct weft_use *use;
	struct weft_layout *shape; /* of the remote side */
	size_t shape_count, shape_sent;
	uint64_t paced; /* when its frames began, if pace.h chose their way */
};

struct weft_engine;

static inline bool weft_op_is_one_sided(const struct weft_op *op)
{
	return op->kind >= WEFT_OP_WRITE && op->kind <= WEFT_OP_ATOMIC;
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

/* With an empty buffer and no flags.  NULL without memory. */
struct weft_op *weft_op_new(struct weft_channel *channel,
			    enum weft_op_kind kind);
/* The operation that a peer names, if it is the peer's to name. */
struct weft_op *weft_op_find(struct weft_channel *channel, uint64_t id,
			     enum weft_role role);
/* Points op->copy at `size` bytes. */
int weft_op_make_room(struct weft_op *op, size_t size);
/* Makes it independent of the application's buffer. */
int weft_op_copy_buffer(struct weft_op *op);
/* Ends the peer's access to its buffer, if it was exposed. */
void weft_op_conceal(struct weft_op *op);
void weft_op_free(struct weft_engine *engine, struct weft_op *op);
/* Reports it as cancelled, and leaves it `detached`. */
void weft_op_detach(struct weft_op *op);
/* Completes a send or one-sided operation of the application's. */
void weft_op_report(struct weft_op *op, int status);
/* Reports it to whoever waits for it, and frees it. */
void weft_op_finish(struct weft_op *op, int status);

#endif

/*
 * A connection's send queue, and its share of the send buffers.
 *
 * Requests collect in the interface's batch, and one doorbell posts them all.
 * It rings at the end of the call that made them, unless more are known to be
 * coming: while poll handles several completions, and while the core works off
 * what it queued behind a full send queue.  Then the next poll rings it at the
 * latest.
 */
#ifndef VERBS_SENDQ_H
#define VERBS_SENDQ_H

#include <assert.h>
#include <string.h>

#include "verbs.h"

static inline struct verbs_slot *verbs_slot(struct weft_conn *conn,
					    uint32_t sequence)
{
	return &conn->slots[sequence & conn->iface->slot_mask];
}

static inline bool verbs_slot_is_empty(const struct verbs_slot *slot)
{
	return !slot->op && !slot->buffer && !slot->mr && !slot->flushed;
}

/* Fragments wait only while there is no room or no credit, so a new frame
 * cannot overtake them. */
static inline bool verbs_can_send(const struct weft_conn *conn)
{
	return conn->room && conn->credit.left &&
	       !(conn->transfer.steps & VERBS_STEP_NOTICE);
}

static inline int verbs_refuse(struct weft_conn *conn)
{
	conn->stalled |= VERBS_STALL_CORE;
	return WEFT_RETRY;
}

/* Gives a request the next place in the send queue.  Every so many ask for a
 * completion, to free the queue. */
static inline void verbs_number(struct weft_conn *conn, struct ibv_send_wr *wr,
				bool signal)
{
	uint32_t sequence = conn->posted;

	/* Soft-RoCE would forgive an overrun; hardware does not. */
	assert(conn->room > 0);
	assert(sequence - conn->retired + conn->room ==
	       conn->iface->settings.tx_depth);
	wr->wr_id = (uint64_t)sequence << 1 | VERBS_SEND_TAG;
	conn->posted = sequence + 1;
	conn->room--;
	if (signal || !(sequence & conn->iface->signal_mask)) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		conn->signalled = sequence + 1;
	}
}

/* Adds a copy of a request to the batch.  There is room for it, and the caller
 * has filled the slot of `conn->posted` if it needs one. */
void verbs_post(struct weft_conn *conn, const struct ibv_send_wr *wr);
/* Follows the last verbs_post of a call. */
void verbs_doorbell(struct weft_conn *conn);
/* Posts the batch now.  A refusal breaks its connection. */
void verbs_ring(struct weft_iface *iface);
/* From poll: the core was told to retry, and now may. */
void verbs_expect_backlog(struct weft_conn *conn);
void verbs_stop_gathering(struct weft_iface *iface);
void verbs_refused_post(struct weft_conn *conn, int error)
	__attribute__((cold));
bool verbs_pool_refill(struct weft_iface *iface) __attribute__((cold));

/*
 * Whether the connection may have `count` more buffers, at most a frame's.
 *
 * Buffers for a peer that is stopped or out of reach stay in use.  So nobody
 * gets more than are left for the others, and the pool grows for a connection
 * that could otherwise have none.
 */
static inline bool verbs_may_take(struct weft_conn *conn, uint32_t count)
{
	uint32_t free_count = conn->iface->pool.free_count;

	if (conn->buffers)
		return conn->buffers + count - 1 <= free_count;
	return likely(count <= free_count) || verbs_pool_refill(conn->iface);
}

static inline struct verbs_buffer *verbs_buffer_pop(struct weft_conn *conn)
{
	struct verbs_pool *pool = &conn->iface->pool;
	struct verbs_buffer *buffer = SLIST_FIRST(&pool->free);

	SLIST_REMOVE_HEAD(&pool->free, link);
	pool->free_count--;
	conn->buffers++;
	return buffer;
}

/* Returns a buffer for the next request, or NULL if the connection must wait.
 */
static inline struct verbs_buffer *verbs_buffer_take(struct weft_conn *conn)
{
	return conn->room && verbs_may_take(conn, 1) ? verbs_buffer_pop(conn)
						     : NULL;
}

static inline void verbs_buffer_return(struct weft_conn *conn,
				       struct verbs_buffer *buffer)
{
	struct verbs_pool *pool = &conn->iface->pool;

	assert(conn->buffers > 0);
	SLIST_INSERT_HEAD(&pool->free, buffer, link);
	pool->free_count++;
	conn->buffers--;
}

/* Makes sure that the request's own memory is not touched again. */
static inline void verbs_slot_abandon(struct weft_conn *conn,
				      struct verbs_slot *slot)
{
	if (slot->mr) {
		ibv_dereg_mr(slot->mr);
		conn->temp_mr_count--;
	}
	*slot = (struct verbs_slot){.buffer = slot->buffer};
}

/* Only once the device has finished with the request. */
static inline void verbs_slot_clear(struct weft_conn *conn,
				    struct verbs_slot *slot)
{
	verbs_slot_abandon(conn, slot);
	if (slot->buffer)
		verbs_buffer_return(conn, slot->buffer);
	slot->buffer = NULL;
}

#endif

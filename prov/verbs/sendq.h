/* A connection's send queue, and its share of the send buffers. */
#ifndef VERBS_SENDQ_H
#define VERBS_SENDQ_H

#include <assert.h>
#include <string.h>

#include "verbs.h"

enum {
	VERBS_POOL_STEP = 8
};

static inline struct verbs_slot *verbs_slot(struct weft_conn *conn,
					    uint32_t sequence)
{
	return &conn->slots[sequence & conn->iface->slot_mask];
}

/* Posts one request, for which there is room.  The caller has filled the slot
 * of `conn->posted` if it needs one.  A refusal breaks the connection. */
static inline bool verbs_post(struct weft_conn *conn, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;
	int error;

	/* Soft-RoCE would forgive an overrun; hardware does not. */
	assert(conn->room > 0);
	assert(conn->posted - conn->retired + conn->room ==
	       conn->iface->settings.tx_depth);
	wr->wr_id = (uint64_t)conn->posted++ << 1 | VERBS_SEND_TAG;
	conn->room--;
	error = ibv_post_send(conn->qp, wr, &refused);
	if (unlikely(error))
		verbs_conn_fail(conn, -FI_EIO, "cannot post a request: %s",
				strerror(error));
	return !error;
}

/*
 * Returns a buffer for the next request, or NULL if the connection must wait.
 *
 * Buffers sent to a stopped peer stay in use until it runs again.  So nobody
 * gets more than are left for the others, and the pool grows for a connection
 * that could otherwise have none.
 */
static inline struct verbs_buffer *verbs_buffer_take(struct weft_conn *conn)
{
	struct verbs_pool *pool = &conn->iface->pool;
	struct verbs_buffer *buffer;

	if (!conn->room || conn->buffers > pool->free_count)
		return NULL;
	if (unlikely(!pool->free_count)) {
		char why[WEFT_REASON_SIZE];

		if (verbs_pool_grow(pool, conn->iface->pd->ibv, VERBS_POOL_STEP,
				    why)) {
			verbs_warn_of_pinning(conn->iface->pd, why);
			return NULL;
		}
	}
	buffer = SLIST_FIRST(&pool->free);
	SLIST_REMOVE_HEAD(&pool->free, link);
	pool->free_count--;
	conn->buffers++;
	return buffer;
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

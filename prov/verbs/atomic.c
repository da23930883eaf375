/*
 * The device's atomics.
 *
 * An atomic may execute before an earlier read or atomic unless it is fenced.
 *
 * Soft-RoCE takes the acknowledgement of a resent send or write for the answer
 * to an atomic behind it, and reports success with no result.  So there an
 * atomic is deferred until all other requests are done, and the connection has
 * no room for more meanwhile.
 */
#include "sendq.h"

static void post(struct weft_conn *conn, const struct verbs_atomic *atomic)
{
	struct ibv_sge sge = atomic->slot.buffer->sge;
	struct ibv_send_wr wr = atomic->wr;

	sge.length = sizeof(uint64_t);
	wr.sg_list = &sge;
	wr.num_sge = 1;
	*verbs_slot(conn, conn->posted) = atomic->slot;
	verbs_post(conn, &wr);
	conn->after_atomic = conn->posted;
}

static bool must_hold(const struct weft_conn *conn)
{
	return verbs_is_soft_roce(&conn->iface->port) &&
	       conn->posted != conn->retired &&
	       conn->posted != conn->after_atomic;
}

/* The last request may be unsignalled, so an empty write follows it. */
static void hold(struct weft_conn *conn, const struct verbs_atomic *atomic)
{
	struct ibv_send_wr marker = {.opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = IBV_SEND_SIGNALED};

	conn->deferred_atomic = *atomic;
	conn->stalled |= VERBS_STALL_ATOMIC;
	verbs_post(conn, &marker);
	conn->room = 0;
}

void verbs_atomic_resume(struct weft_conn *conn)
{
	conn->room = 0;
	if (conn->posted != conn->retired)
		return;
	conn->room = conn->iface->settings.tx_depth;
	post(conn, &conn->deferred_atomic);
	conn->deferred_atomic.slot.buffer = NULL;
	conn->stalled &= ~VERBS_STALL_ATOMIC;
}

int verbs_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
{
	struct verbs_atomic request = {
		.slot = {.op = atomic->op,
			 .copy_to = atomic->result,
			 .length = sizeof(uint64_t)},
		.wr = {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		       .send_flags = verbs_fence(&conn->iface->port),
		       .wr.atomic = {.remote_addr = atomic->remote,
				     .rkey = atomic->key->rkey}},
	};
	struct ibv_send_wr *wr = &request.wr;

	assert(atomic->width == sizeof(uint64_t));
	if (!conn->peer_atomics)
		return -FI_EOPNOTSUPP;
	request.slot.buffer = verbs_buffer_take(conn);
	if (!request.slot.buffer)
		return verbs_refuse(conn);
	if (atomic->kind == WEFT_ATOMIC_CSWAP) {
		wr->opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
		wr->wr.atomic.compare_add = atomic->compare;
		wr->wr.atomic.swap = atomic->operand;
	} else if (atomic->kind == WEFT_ATOMIC_ADD) {
		wr->wr.atomic.compare_add = atomic->operand;
	} else {
		assert(atomic->kind == WEFT_ATOMIC_READ); /* adds zero */
	}
	if (must_hold(conn))
		hold(conn, &request);
	else
		post(conn, &request);
	verbs_doorbell(conn);
	return WEFT_POSTED;
}

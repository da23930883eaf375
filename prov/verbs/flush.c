/*
 * Finding out that requests have arrived, and that writes are visible.
 *
 * The peer's NIC acknowledges a write that may still be on its way to memory.
 * A read has to go the same way, and cannot overtake it.  An empty one need not
 * go there at all, and the region may not be readable, so each domain has a
 * word for its peers to read.
 *
 * One such read is out at a time, and the next serves all who asked meanwhile.
 */
#include "sendq.h"

void verbs_flush_read(struct weft_conn *conn, struct verbs_flush_word word)
{
	const struct ibv_mr *sink = conn->iface->pd->flush_sink;
	struct ibv_sge sge = {(uintptr_t)sink->addr, 1, sink->lkey};
	const struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = {.remote_addr = word.address, .rkey = word.rkey},
	};

	verbs_post(conn, &wr);
}

void verbs_flush_resume(struct weft_conn *conn)
{
	struct verbs_flush *flush = &conn->flush;

	conn->stalled &= ~VERBS_STALL_FLUSH;
	if (flush->head != flush->covered || flush->covered == flush->tail)
		return;
	if (!conn->room) {
		conn->stalled |= VERBS_STALL_FLUSH;
		return;
	}
	verbs_slot(conn, conn->posted)->flushed = flush->tail - flush->covered;
	flush->covered = flush->tail;
	flush->needed = false;
	verbs_flush_read(conn, flush->word);
}

/* One place is kept for a transfer that is under way. */
bool verbs_flush_has_room(const struct weft_conn *conn)
{
	return conn->flush.tail - conn->flush.head < conn->iface->slot_mask;
}

void verbs_flush_await(struct weft_conn *conn, struct weft_op *op)
{
	conn->flush.ops[conn->flush.tail++ & conn->iface->slot_mask] = op;
	verbs_flush_resume(conn);
}

void verbs_flush_done(struct weft_conn *conn, uint32_t count)
{
	const struct weft_iface *iface = conn->iface;

	while (count--)
		iface->host->complete(
			conn->flush.ops[conn->flush.head++ & iface->slot_mask],
			0);
	verbs_flush_resume(conn);
	verbs_doorbell(conn);
}

int verbs_flush(struct weft_conn *conn, struct weft_op *op)
{
	if (conn->state != VERBS_OPEN || !verbs_flush_has_room(conn))
		return WEFT_RETRY;
	if (!conn->flush.needed && conn->flush.head == conn->flush.tail)
		return WEFT_DONE;
	verbs_flush_await(conn, op);
	verbs_ring(conn->iface);
	return WEFT_POSTED;
}

/*
 * A frame is safe once the peer's device has acknowledged it.  Most ask for no
 * completion, so a read asks in their place: it needs no credit.  An empty
 * write would make Soft-RoCE fail the next read that is sent again.
 *
 * Whoever asks once will ask again, so the next frame asks for itself.
 */
size_t verbs_unsent(struct weft_conn *conn)
{
	bool expected = conn->signalled - conn->retired - 1 <
			conn->posted - conn->retired;

	conn->signal_next = true;
	if (conn->posted != conn->retired && !expected && conn->room)
		verbs_flush_read(conn, conn->flush.word);
	if (conn->iface->batch.count)
		verbs_ring(conn->iface);
	return conn->posted - conn->retired + !SLIST_EMPTY(&conn->fragments) +
	       !!(conn->transfer.steps & VERBS_STEP_NOTICE);
}

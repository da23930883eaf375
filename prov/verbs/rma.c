/*
 * RDMA writes and reads.
 *
 * The caller's buffer is not registered, and no registration of it outlives the
 * request that uses it, so memory that was mapped anew never shows old pages.
 * A short transfer is copied through send buffers.  A long one is registered a
 * piece at a time, the next while the last is on the wire.
 */
#include <errno.h>
#include <sys/param.h>

#include "sendq.h"

enum {
	BOUNCE_MAX = 32 << 10,
	TEMP_MR_SIZE = 1 << 20,
	TEMP_MRS_IN_FLIGHT = 3,
};

/* Posts `sge` as the next piece.  Requests complete in order, so the last
 * piece completes the call. */
static void post_piece(struct weft_conn *conn, struct ibv_sge sge,
		       unsigned int flags)
{
	struct verbs_transfer *transfer = &conn->transfer;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = transfer->opcode,
		.send_flags = flags | IBV_SEND_SIGNALED,
		.wr.rdma = {.remote_addr = transfer->remote,
			    .rkey = transfer->rkey},
	};

	transfer->local += sge.length;
	transfer->remote += sge.length;
	transfer->length -= sge.length;
	if (!transfer->length)
		verbs_slot(conn, conn->posted)->op = transfer->op;
	verbs_post(conn, &wr);
}

static bool post_bounced(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;
	struct verbs_buffer *buffer = verbs_buffer_take(conn);
	struct verbs_slot *slot = verbs_slot(conn, conn->posted);
	struct ibv_sge sge;

	if (!buffer)
		return false;
	sge = buffer->sge;
	sge.length =
		MIN(transfer->length, MIN(transfer->piece_max, WEFT_FRAME_MIN));
	slot->buffer = buffer;
	if (transfer->opcode == IBV_WR_RDMA_WRITE) {
		memcpy(buffer->frame, transfer->local, sge.length);
	} else {
		slot->copy_to = transfer->local;
		slot->length = sge.length;
	}
	post_piece(conn, sge, 0);
	return true;
}

/* Returns false if the transfer must wait. */
static bool register_piece(struct weft_conn *conn)
{
	struct verbs_transfer *transfer = &conn->transfer;
	struct weft_iface *iface = conn->iface;
	uint32_t most = MIN(TEMP_MR_SIZE, iface->port.attr.max_msg_sz);
	uint32_t length = MIN(transfer->length, most);
	/* The source of a write may be read-only. */
	unsigned int access = transfer->opcode == IBV_WR_RDMA_READ
				      ? IBV_ACCESS_LOCAL_WRITE
				      : 0;
	char why[WEFT_REASON_SIZE];

	if (conn->temp_mr_count == TEMP_MRS_IN_FLIGHT)
		return false;
	transfer->temp_mr =
		ibv_reg_mr(iface->pd->ibv, transfer->local, length, access);
	if (transfer->temp_mr)
		return true;
	/* A piece in flight gives its locked memory back soon. */
	if (conn->temp_mr_count)
		return false;
	verbs_explain_errno(why, errno, "register a buffer");
	verbs_warn_of_pinning(iface->pd, why);
	transfer->bounce = true;
	return true;
}

static void post_registered(struct weft_conn *conn)
{
	struct verbs_transfer *transfer = &conn->transfer;
	struct ibv_mr *mr = transfer->temp_mr;
	size_t left = (uint8_t *)mr->addr + mr->length - transfer->local;
	uint32_t length = MIN(left, transfer->piece_max);

	if (length == left) {
		conn->temp_mr_count++;
		verbs_slot(conn, conn->posted)->mr = mr;
		transfer->temp_mr = NULL;
	}
	post_piece(
		conn,
		(struct ibv_sge){(uintptr_t)transfer->local, length, mr->lkey},
		0);
}

static void post_direct(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	post_piece(conn,
		   (struct ibv_sge){(uintptr_t)transfer->local,
				    MIN(transfer->length, transfer->piece_max),
				    transfer->mr->lkey},
		   0);
}

/* Posts as much as there is room for.  Returns whether that was all. */
static bool advance(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	while (transfer->length && conn->room)
		if (transfer->mr)
			post_direct(conn);
		else if (transfer->temp_mr)
			post_registered(conn);
		else if (!(transfer->bounce ? post_bounced
					    : register_piece)(conn))
			break;
	return !transfer->length;
}

void verbs_transfers_resume(struct weft_iface *iface)
{
	struct weft_conn *next;

	for (struct weft_conn *conn = LIST_FIRST(&iface->transferring); conn;
	     conn = next) {
		next = LIST_NEXT(conn, transferring);
		if (advance(conn))
			LIST_REMOVE(conn, transferring);
	}
}

static int start(struct weft_conn *conn, const struct weft_rma *rma,
		 enum ibv_wr_opcode opcode)
{
	bool on_gpu = rma->flags & WEFT_RMA_CUDA;

	if (on_gpu && !rma->memory)
		return -FI_EOPNOTSUPP;
	if (conn->transfer.length || !conn->room)
		return WEFT_RETRY;
	conn->transfer = (struct verbs_transfer){
		.local = rma->local,
		.length = rma->length,
		.remote = rma->remote,
		.rkey = rma->key->rkey,
		.piece_max = opcode == IBV_WR_RDMA_READ
				     ? conn->read_max
				     : conn->iface->port.attr.max_msg_sz,
		.mr = (const struct ibv_mr *)rma->memory,
		.opcode = opcode,
		.bounce = rma->length <= BOUNCE_MAX,
		.op = rma->op,
	};
	if (opcode == IBV_WR_RDMA_WRITE && !on_gpu &&
	    rma->length <= conn->iface->inline_size)
		post_piece(conn,
			   (struct ibv_sge){.addr = (uintptr_t)rma->local,
					    .length = rma->length},
			   IBV_SEND_INLINE);
	else if (!advance(conn))
		LIST_INSERT_HEAD(&conn->iface->transferring, conn,
				 transferring);
	return WEFT_POSTED;
}

int verbs_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return start(conn, rma, IBV_WR_RDMA_WRITE);
}

int verbs_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return start(conn, rma, IBV_WR_RDMA_READ);
}

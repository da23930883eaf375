/*
 * RDMA writes and reads.
 *
 * Memory that the core has registered is used in place.  Otherwise a short
 * transfer is copied through send buffers, and a long one is registered a piece
 * at a time, the next while the last is on the wire.  No such registration
 * outlives its request, so memory that was mapped anew never shows old pages.
 *
 * A GPU is not on the way to host memory, so neither flush nor a later frame
 * waits for a write to one.  Such a write is followed by a read from there.
 */
#include <errno.h>
#include <sys/param.h>

#include "sendq.h"

enum {
	BOUNCE_MAX = 32 << 10,
	TEMP_MR_SIZE = 1 << 20,
	TEMP_MRS_IN_FLIGHT = 3,
};

/* The next request is the last of these steps.  Requests complete in order, so
 * the very last completes the call. */
static void end_steps(struct weft_conn *conn, uint32_t steps)
{
	struct verbs_transfer *transfer = &conn->transfer;

	transfer->steps &= ~steps;
	if (!transfer->steps && !transfer->visible)
		verbs_slot(conn, conn->posted)->op = transfer->op;
}

/* The target learns the length of the one request that has immediate data. */
static bool can_notify_by_immediate(const struct verbs_transfer *transfer,
				    size_t piece)
{
	return transfer->steps == (VERBS_STEP_DATA | VERBS_STEP_NOTICE) &&
	       piece == transfer->total && transfer->data <= UINT32_MAX;
}

static void post_piece(struct weft_conn *conn, struct ibv_sge sge,
		       unsigned int flags)
{
	struct verbs_transfer *transfer = &conn->transfer;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = transfer->opcode,
		.send_flags = flags,
		.wr.rdma = {.remote_addr = transfer->remote,
			    .rkey = transfer->key.rkey},
	};

	transfer->local += sge.length;
	transfer->remote += sge.length;
	transfer->length -= sge.length;
	conn->flush.needed |= transfer->opcode == IBV_WR_RDMA_WRITE;
	if (can_notify_by_immediate(transfer, sge.length)) {
		wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		wr.imm_data = htobe32(transfer->data);
		end_steps(conn, VERBS_STEP_DATA | VERBS_STEP_NOTICE);
	} else if (!transfer->length) {
		end_steps(conn, VERBS_STEP_DATA);
	}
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
	uint32_t length = MIN(transfer->length, TEMP_MR_SIZE);
	/* The source of a write may be read-only. */
	unsigned int access = transfer->opcode == IBV_WR_RDMA_READ
				      ? IBV_ACCESS_LOCAL_WRITE
				      : 0;
	char why[WEFT_REASON_SIZE];

	if (conn->temp_mr_count == TEMP_MRS_IN_FLIGHT)
		return false;
	/* Registering is slow, and the last piece can travel meanwhile. */
	verbs_ring(iface);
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

/* Of at most `most` bytes, which `mr` covers. */
static void post_in_place(struct weft_conn *conn, const struct ibv_mr *mr,
			  size_t most)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	post_piece(conn,
		   (struct ibv_sge){(uintptr_t)transfer->local,
				    MIN(most, transfer->piece_max), mr->lkey},
		   0);
}

static void post_temporary(struct weft_conn *conn)
{
	struct verbs_transfer *transfer = &conn->transfer;
	struct ibv_mr *mr = transfer->temp_mr;
	size_t left = (uint8_t *)mr->addr + mr->length - transfer->local;

	if (left <= transfer->piece_max) {
		conn->temp_mr_count++;
		verbs_slot(conn, conn->posted)->mr = mr;
		transfer->temp_mr = NULL;
	}
	post_in_place(conn, mr, left);
}

static bool post_data(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	if (transfer->memory)
		post_in_place(conn, transfer->memory->mr, transfer->length);
	else if (transfer->temp_mr)
		post_temporary(conn);
	else
		return transfer->bounce ? post_bounced(conn)
					: register_piece(conn);
	return true;
}

static bool post_notice(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;
	const struct weft_header notice = {{transfer->data, transfer->total}};
	struct ibv_sge sge = {(uintptr_t)&notice, sizeof(notice), 0};
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = transfer->key.gpu.present
				      ? verbs_fence(&conn->iface->port)
				      : 0,
	};

	if (sizeof(notice) <= conn->iface->inline_size) {
		wr.send_flags |= IBV_SEND_INLINE;
	} else {
		struct verbs_buffer *buffer = verbs_buffer_take(conn);

		if (!buffer)
			return false;
		verbs_slot(conn, conn->posted)->buffer = buffer;
		buffer->frame->header = notice;
		sge.addr = buffer->sge.addr;
		sge.lkey = buffer->sge.lkey;
	}
	wr.imm_data = verbs_credit_pay(&conn->credit, VERBS_NOTICE);
	end_steps(conn, VERBS_STEP_NOTICE);
	verbs_post(conn, &wr);
	return true;
}

/* Returns false if the transfer must wait. */
static bool take_step(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	if (transfer->steps & VERBS_STEP_DATA)
		return post_data(conn);
	if (!(transfer->steps & VERBS_STEP_GPU_FLUSH))
		return post_notice(conn);
	end_steps(conn, VERBS_STEP_GPU_FLUSH);
	verbs_flush_read(conn, transfer->key.gpu);
	return true;
}

/* Posts as much as there is room for.  Returns whether that was all. */
static bool advance(struct weft_conn *conn)
{
	const struct verbs_transfer *transfer = &conn->transfer;

	while (transfer->steps && conn->room && take_step(conn))
		;
	if (!transfer->steps && transfer->visible)
		verbs_flush_await(conn, transfer->op);
	verbs_doorbell(conn);
	return !transfer->steps;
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

/* Sets up conn->transfer, or returns why not. */
static int begin(struct weft_conn *conn, const struct weft_rma *rma,
		 enum ibv_wr_opcode opcode)
{
	bool writes = opcode == IBV_WR_RDMA_WRITE;
	bool to_gpu = writes && rma->key->gpu.present;
	bool visible = writes && !to_gpu && rma->flags & WEFT_RMA_VISIBLE;

	if (rma->flags & WEFT_RMA_CUDA && !rma->memory)
		return -FI_EOPNOTSUPP;
	if (conn->transfer.steps || !conn->room ||
	    (visible && !verbs_flush_has_room(conn)))
		return verbs_refuse(conn);
	conn->transfer = (struct verbs_transfer){
		.steps = VERBS_STEP_DATA | (to_gpu ? VERBS_STEP_GPU_FLUSH : 0),
		.opcode = opcode,
		.local = rma->local,
		.length = rma->length,
		.total = rma->length,
		.remote = rma->remote,
		.key = *rma->key,
		.piece_max = writes ? conn->iface->port.attr.max_msg_sz
				    : conn->read_max,
		.bounce = rma->length <= BOUNCE_MAX,
		.visible = visible,
		.memory = rma->memory,
		.op = rma->op,
	};
	return 0;
}

static int launch(struct weft_conn *conn, const struct weft_rma *rma)
{
	if (conn->transfer.opcode == IBV_WR_RDMA_WRITE &&
	    rma->length <= conn->iface->inline_size &&
	    !(rma->flags & WEFT_RMA_CUDA))
		post_piece(conn,
			   (struct ibv_sge){.addr = (uintptr_t)rma->local,
					    .length = rma->length},
			   IBV_SEND_INLINE);
	if (!advance(conn))
		LIST_INSERT_HEAD(&conn->iface->transferring, conn,
				 transferring);
	return WEFT_POSTED;
}

int verbs_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	int status = begin(conn, rma, IBV_WR_RDMA_WRITE);

	return status ? status : launch(conn, rma);
}

int verbs_put_data(struct weft_conn *conn, const struct weft_rma *rma,
		   uint64_t data)
{
	int status = conn->credit.left ? begin(conn, rma, IBV_WR_RDMA_WRITE)
				       : verbs_refuse(conn);

	if (status)
		return status;
	conn->credit.left--;
	conn->transfer.steps |= VERBS_STEP_NOTICE;
	conn->transfer.data = data;
	return launch(conn, rma);
}

int verbs_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	int status = begin(conn, rma, IBV_WR_RDMA_READ);

	return status ? status : launch(conn, rma);
}

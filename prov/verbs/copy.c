/*
 * Copying by the NIC, for GPU memory that no CUDA call may touch.
 *
 * A queue pair that is connected to itself moves each piece between the
 * registered memory and a bounce buffer.  The registered memory is always the
 * local side, so it needs no remote access.
 */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "verbs.h"

#define TIME_LIMIT (10 * WEFT_SECOND)

enum {
	BOUNCE_SIZE = 128 << 10,
	REQUESTS = 2,
	POLLS_BEFORE_YIELDING = 1024,
};

void verbs_loopback_close(struct verbs_loopback *loopback)
{
	if (loopback->qp)
		ibv_destroy_qp(loopback->qp);
	if (loopback->cq)
		ibv_destroy_cq(loopback->cq);
	if (loopback->bounce)
		verbs_unmap_registered(loopback->bounce);
	*loopback = (struct verbs_loopback){0};
}

/* Returns an errno. */
static int loopback_open(struct weft_pd *pd)
{
	struct verbs_loopback *loopback = &pd->loopback;
	struct ibv_qp_init_attr init = {
		.cap = {.max_send_wr = REQUESTS, .max_send_sge = 1},
		.qp_type = IBV_QPT_RC,
	};
	int error;

	loopback->bounce = verbs_map_registered(
		pd->ibv, BOUNCE_SIZE,
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
			IBV_ACCESS_REMOTE_WRITE);
	if (!loopback->bounce)
		return errno;
	loopback->cq = ibv_create_cq(pd->port.context, REQUESTS, NULL, NULL, 0);
	if (!loopback->cq)
		return errno;
	init.send_cq = init.recv_cq = loopback->cq;
	loopback->qp = ibv_create_qp(pd->ibv, &init);
	if (!loopback->qp)
		return errno;
	error = verbs_qp_initialise(loopback->qp, &pd->port);
	return error ? error : verbs_qp_loop_back(loopback->qp, pd);
}

static int await_completion(struct ibv_cq *cq)
{
	uint64_t deadline = weft_now() + TIME_LIMIT;
	struct ibv_wc wc;
	int count;

	for (unsigned int polls = 0; !(count = ibv_poll_cq(cq, 1, &wc));
	     polls++) {
		if (polls < POLLS_BEFORE_YIELDING)
			continue;
		if (weft_now() > deadline)
			return -FI_ETIMEDOUT;
		sched_yield();
	}
	return count == 1 && wc.status == IBV_WC_SUCCESS ? 0 : -FI_EIO;
}

/* The second request reads back a byte of what the first wrote, which makes all
 * of it visible. */
static int move_piece(const struct weft_pd *pd, struct ibv_sge piece,
		      bool to_host)
{
	const struct ibv_mr *bounce = pd->loopback.bounce;
	struct ibv_sge byte = {piece.addr, 1, piece.lkey};
	struct ibv_send_wr second = {
		.sg_list = &byte,
		.num_sge = 1,
		.opcode = to_host ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | verbs_fence(&pd->port),
		.wr.rdma = {(uintptr_t)bounce->addr, bounce->rkey},
	};
	struct ibv_send_wr first = {
		.next = &second,
		.sg_list = &piece,
		.num_sge = 1,
		.opcode = to_host ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		.wr = second.wr,
	};
	struct ibv_send_wr *refused;

	if (to_host)
		byte = (struct ibv_sge){(uintptr_t)pd->flush_sink->addr, 1,
					pd->flush_sink->lkey};
	if (ibv_post_send(pd->loopback.qp, &first, &refused))
		return -FI_EIO;
	return await_completion(pd->loopback.cq);
}

static int copy_pieces(const struct weft_pd *pd, struct ibv_sge piece,
		       uint8_t *host, size_t length, bool to_host)
{
	size_t most = MIN(BOUNCE_SIZE, verbs_read_max(&pd->port, pd->port.mtu));
	void *bounce = pd->loopback.bounce->addr;

	for (size_t done = 0; done < length; done += piece.length) {
		int status;

		piece.addr += piece.length;
		piece.length = MIN(length - done, most);
		if (!to_host)
			memcpy(bounce, host + done, piece.length);
		status = move_piece(pd, piece, to_host);
		if (status)
			return status;
		if (to_host)
			memcpy(host + done, bounce, piece.length);
	}
	return 0;
}

int verbs_copy(struct weft_pd *pd, struct weft_memory *memory, void *registered,
	       void *host, size_t length, int to_host)
{
	struct ibv_sge start = {(uintptr_t)registered, 0, memory->mr->lkey};
	char why[WEFT_REASON_SIZE];
	int error, status;

	pthread_mutex_lock(&pd->loopback_mutex);
	error = pd->loopback.qp ? 0 : loopback_open(pd);
	if (error || !pd->loopback.qp) {
		status = verbs_explain_errno(why, error, "copy by the NIC");
		verbs_core->log(WEFT_LOG_WARN, "verbs: %s", why);
	} else {
		status = copy_pieces(pd, start, host, length, to_host);
	}
	/* That also ends a request that has timed out. */
	if (status)
		verbs_loopback_close(&pd->loopback);
	pthread_mutex_unlock(&pd->loopback_mutex);
	return status;
}

/* Making and ending connections. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shm.h"

enum {
	RING_FD,
	SEGMENT_FD,
	FD_COUNT
};

static int make_ring(struct weft_conn *conn, int *fds, char *why)
{
	void *ring;
	int ret;

	fds[SEGMENT_FD] = fcntl(conn->iface->segment_fd, F_DUPFD_CLOEXEC, 0);
	if (fds[SEGMENT_FD] < 0)
		return weft_explain_memory(why, "offer shared memory");
	ret = shm_segment_create("weft-ring", sizeof(*conn->in), &fds[RING_FD],
				 &ring, why);
	if (ret) {
		close(fds[SEGMENT_FD]);
		return ret;
	}
	conn->in = ring;
	conn->received = conn->frames_fenced_at = SHM_START;
	conn->next = shm_slot_at(conn->in, SHM_START);
	shm_poke(&conn->in->returned.position, SHM_START);
	shm_set_state(conn, SHM_FENCE_FRAMES | SHM_FENCE_ROOM);
	return 0;
}

int shm_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **prepared,
		char *why)
{
	struct weft_conn *conn = aligned_alloc(SHM_LINE, sizeof(*conn));
	const struct shm_offer ours = {
		.version = SHM_VERSION,
		.word_size = sizeof(size_t),
		.ready_bit = iface->next_ready_bit++ % SHM_READY_BITS,
		.cookie = iface->cookie,
		.cookie_address = (uintptr_t)&iface->segment->cookie,
	};
	int ret;

	if (!conn)
		return weft_explain_memory(why, "allocate a connection");
	shm_pool_bury_orphans(iface);
	*conn = (struct weft_conn){.iface = iface, .peer = peer};
	ret = make_ring(conn, offer->fds, why);
	if (ret) {
		free(conn);
		return ret;
	}
	LIST_INSERT_HEAD(&iface->by_ready_bit[ours.ready_bit], conn,
			 sharing_bit);
	memcpy(offer->data, &ours, sizeof(ours));
	offer->length = sizeof(ours);
	offer->fd_count = FD_COUNT;
	*prepared = conn;
	return 0;
}

static int read_offer(const struct weft_offer *offer, struct shm_offer *theirs,
		      char *why)
{
	memcpy(theirs, offer->data, sizeof(*theirs));
	if (offer->length != sizeof(*theirs) ||
	    theirs->version != SHM_VERSION ||
	    theirs->word_size != sizeof(size_t) ||
	    theirs->ready_bit >= SHM_READY_BITS)
		return weft_explain(why, -FI_EINVAL,
				    "the peer's offer is malformed, or from "
				    "another version or architecture");
	if (offer->fd_count != FD_COUNT)
		return weft_explain(
			why, -FI_EHOSTUNREACH,
			"the peer's shared memory did not come with "
			"its offer");
	return 0;
}

static int attach(struct weft_conn *conn, const int *fds, char *why)
{
	void *ring, *segment;
	int ret = shm_segment_attach(fds[RING_FD], sizeof(*conn->out),
				     sizeof(*conn->out), &ring, why);

	if (ret)
		return ret;
	ret = shm_segment_attach(fds[SEGMENT_FD], sizeof(*conn->segment),
				 offsetof(struct shm_ep_segment, pool),
				 &segment, why);
	if (ret) {
		shm_segment_unmap(ring, sizeof(*conn->out));
		return ret;
	}
	conn->out = ring;
	conn->segment = segment;
	return 0;
}

int shm_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why)
{
	struct shm_offer theirs;
	int ret = read_offer(offer, &theirs, why);

	if (!ret)
		ret = attach(conn, offer->fds, why);
	if (ret)
		return ret;
	conn->tx.cells = (struct weft_cell *)conn->out->slots;
	conn->tx.state = (const uint32_t *)&conn->out->state;
	conn->tx.sent = conn->room_fenced_at = SHM_START;
	conn->tx.limit = SHM_START + SHM_LAP;
	conn->peer_ready_bit = theirs.ready_bit;
	conn->pid = offer->pid;
	conn->cookie = theirs.cookie;
	conn->cookie_address = theirs.cookie_address;
	if (conn->pid <= 0 || conn->iface->method == SHM_BY_POOL) {
		conn->cma = SHM_CMA_DENIED;
		shm_set_state(conn, conn->state | SHM_NO_CMA);
	}
	shm_wake_watch(conn, SHM_POLLED);
	/* The peer may have connected first, and sent already. */
	shm_host->need_poll(conn->iface->route);
	return 0;
}

void shm_disconnect(struct weft_conn *conn)
{
	shm_wake_watch(conn, SHM_UNWATCHED);
	shm_wake_unblock(conn);
	LIST_REMOVE(conn, sharing_bit);
	shm_cma_shut_out(conn);
	shm_pool_adopt(conn);
}

void shm_conn_destroy(struct weft_conn *conn)
{
	shm_segment_unmap(conn->segment, sizeof(*conn->segment));
	shm_segment_unmap(conn->out, sizeof(*conn->out));
	shm_segment_unmap(conn->in, sizeof(*conn->in));
	free(conn);
}

void shm_conn_fail(struct weft_conn *conn, const char *what)
{
	char why[WEFT_REASON_SIZE];

	weft_explain(why, 0, "its ring is malformed: %s", what);
	shm_host->fail(conn->peer, -FI_ECONNABORTED, why);
}

int shm_undelivered(struct weft_conn *conn, size_t index,
		    struct weft_header *header)
{
	uint32_t taken = shm_peek(&conn->out->returned.position);
	uint32_t left = conn->tx.sent - taken;

	if (left > SHM_LAP || index >= left / SHM_LINE)
		return -FI_ENOENT;
	*header = shm_slot_at(conn->out, taken + (uint32_t)index * SHM_LINE)
			  ->header;
	return 0;
}

#include "frame.h"

#include <stdlib.h>
#include <string.h>

#include "conn.h"
#include "transfer.h"

enum {
	POLL_BATCH = 32
};

__attribute__((cold)) static int send_failed(struct weft_conn *conn, int code)
{
	char why[WEFT_REASON_SIZE];

	conn_break(conn, explain_mpi(why, "MPI_Isend", code), why);
	return WEFT_RETRY;
}

static bool may_go_bare(const struct weft_conn *conn,
			const struct weft_header *header, size_t length)
{
	const uint64_t *now = header->word, *last = conn->last_sent.word;

	return length && length < conn->bare_below &&
	       !((now[0] ^ last[0]) | (now[1] ^ last[1]) | (now[2] ^ last[2]));
}

/* A broken connection has no credit, and poll reports it. */
static int send_locked(struct weft_conn *conn, const struct weft_header *header,
		       const void *payload, size_t length)
{
	size_t lead = may_go_bare(conn, header, length) ? 0 : sizeof(*header);
	size_t cost = lead + length + CREDIT_OVERHEAD;
	struct message *message;
	int code;

	if (unlikely(conn->credit < cost))
		return WEFT_RETRY;
	message = message_new(lead + length);
	if (unlikely(!message))
		return WEFT_RETRY;
	if (lead) {
		memcpy(message->data, header, sizeof(*header));
		conn->last_sent = *header;
	}
	if (length)
		memcpy(message->data + lead, payload, length);
	code = stream_send_frame(conn->rank, conn->outbound, message);
	if (unlikely(code))
		return send_failed(conn, code);
	conn->credit -= cost;
	return WEFT_DONE;
}

int frame_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length)
{
	int status;

	world_lock();
	status = send_locked(conn, header, payload, length);
	world_unlock();
	return status;
}

/* Call without the lock. */
static void deliver(struct weft_conn *conn, const void *data, size_t length)
{
	const struct weft_header *header = data;

	if (length >= sizeof(*header)) {
		conn->last_received = *header;
		host->deliver(conn->peer, header, header + 1,
			      length - sizeof(*header));
	} else if (length) {
		host->deliver(conn->peer, &conn->last_received, data, length);
	}
}

/* The core must let go of an earlier connection to the same endpoint first. */
static bool has_predecessor(const struct weft_conn *conn)
{
	for (const struct weft_conn *older = LIST_NEXT(conn, link); older;
	     older = LIST_NEXT(older, link))
		if (older->dialled && older->endpoint == conn->endpoint)
			return true;
	return false;
}

/* Returns false if the connection is gone.  Our side opens first because
 * the core may send from inside accept. */
static bool offer_to_core(struct weft_conn *conn)
{
	struct message *greeting = STAILQ_FIRST(&conn->inbox);
	char why[WEFT_REASON_SIZE];
	struct weft_peer *peer = NULL;

	if (greeting && !conn_open(conn, NULL, 0, why)) {
		STAILQ_REMOVE_HEAD(&conn->inbox, link);
		world_unlock();
		peer = host->accept(conn->iface->route, conn, greeting->data,
				    greeting->length);
		free(greeting);
		world_lock();
	}
	conn->peer = peer;
	if (!peer)
		conn_destroy(conn);
	return peer;
}

static struct message *next_frame(struct weft_conn *conn)
{
	struct message *message = STAILQ_FIRST(&conn->inbox);
	char why[WEFT_REASON_SIZE];
	int done, code;

	if (!message)
		return NULL;
	code = MPI_Test(&message->request, &done, MPI_STATUS_IGNORE);
	if (code) {
		conn_break(conn, explain_mpi(why, "MPI_Irecv", code), why);
		conn_drop_messages(conn);
	}
	if (code || !done)
		return NULL;
	STAILQ_REMOVE_HEAD(&conn->inbox, link);
	return message;
}

static int deliver_inbox(struct weft_conn *conn)
{
	struct message *message;
	int count = 0;

	for (; count < POLL_BATCH && (message = next_frame(conn)); count++) {
		conn_consume(conn, message->length);
		world_unlock();
		deliver(conn, message->data, message->length);
		free(message);
		world_lock();
	}
	return count;
}

static bool awaits_answer(const struct weft_conn *conn)
{
	return conn->greeting ||
	       (conn->outbound != NO_CONN_ID && conn->inbound == NO_CONN_ID);
}

static void check_deadline(struct weft_conn *conn)
{
	char why[WEFT_REASON_SIZE];

	if (conn->status || !awaits_answer(conn) || weft_now() < conn->deadline)
		return;
	if (conn->greeting) {
		conn_break(conn, world_check(why), why);
		return;
	}
	weft_explain(
		why, 0,
		"MPI rank %d did not answer within %g s: the endpoint has "
		"closed, is not being polled, or belongs to another MPI job "
		"(FI_WEFT_TIMEOUT sets the wait)",
		conn->rank->number,
		(double)world.settings.timeout / WEFT_SECOND);
	conn_break(conn, -FI_ETIMEDOUT, why);
}

static void report_failure(struct weft_conn *conn)
{
	world_unlock();
	host->fail(conn->peer, conn->status,
		   conn->why ? conn->why : "the MPI connection broke");
	world_lock();
}

/* Does what the connection is waiting for.  Drops the lock for callbacks. */
static int attend(struct weft_conn *conn)
{
	int count = 0;

	if (!conn->peer) {
		if (has_predecessor(conn)) {
			conn_make_ready(conn);
			return 0;
		}
		if (!offer_to_core(conn))
			return 1;
		count++;
	}
	count += deliver_inbox(conn);
	check_deadline(conn);
	if (conn->status && STAILQ_EMPTY(&conn->inbox)) {
		report_failure(conn);
		return count + 1;
	}
	count += transfer_progress(conn);
	if (!STAILQ_EMPTY(&conn->inbox) || !STAILQ_EMPTY(&conn->transfers) ||
	    awaits_answer(conn))
		conn_make_ready(conn);
	return count;
}

/* Reading the stream first keeps a transfer from starting, and a dial from
 * timing out, when the peer's last word has already arrived. */
static WEFT_NOINLINE int attend_all(struct weft_iface *iface)
{
	int count = 0;

	if (world.active)
		stream_drain();
	for (unsigned int left = iface->ready_count; left; left--) {
		struct weft_conn *conn = TAILQ_FIRST(&iface->ready);

		conn_clear_ready(conn);
		count += attend(conn);
	}
	return count;
}

/* Returns the connection of a frame that can be delivered straight from
 * iface->held, or NULL once the stream is empty or the interface has other
 * work.  The last buffer goes back only now, after any reply has left. */
static struct weft_conn *borrow_frame(struct weft_iface *iface)
{
	if (unlikely(!world.active))
		return NULL;
	for (int i = 0; i < POLL_BATCH; i++) {
		struct weft_conn *conn;
		struct rx_buf *rx_buf;

		if (iface->held)
			stream_repost(iface->held);
		rx_buf = iface->held =
			iface->ready_count ? NULL : stream_receive();
		if (!rx_buf)
			break;
		conn = conn_of_rx_buf(rx_buf);
		if (conn && conn->iface == iface && rx_buf_is_short(rx_buf) &&
		    !conn->status) {
			conn_consume(conn, rx_buf->length);
			return conn;
		}
		conn_dispatch(rx_buf);
	}
	return NULL;
}

/* Looking for a second frame costs as much as an idle poll, so a frame that
 * follows one goes to the core alone. */
int frame_poll(struct weft_iface *iface)
{
	int limit = iface->streaming ? POLL_BATCH : 1;
	struct weft_conn *conn;
	int count = 0;

	iface->streaming = true;
	world_lock();
	while ((conn = borrow_frame(iface))) {
		world_unlock();
		deliver(conn, iface->held->data, iface->held->length);
		if (++count == limit)
			return count;
		world_lock();
	}
	if (iface->ready_count)
		count += attend_all(iface);
	else if (world.active && !LIST_EMPTY(&stream.busy))
		stream_reap();
	world_unlock();
	iface->streaming = count;
	return count;
}

#include "conn.h"

#include <stdlib.h>
#include <string.h>

#include "transfer.h"
#include "window.h"

static LIST_HEAD(, weft_iface) ifaces;
static uint64_t last_serial;

static struct weft_iface *iface_find(uint64_t endpoint)
{
	struct weft_iface *iface;

	LIST_FOREACH(iface, &ifaces, link)
		if (iface->endpoint == endpoint)
			break;
	return iface;
}

struct weft_iface *iface_get(uint64_t endpoint)
{
	struct weft_iface *iface = iface_find(endpoint);

	if (iface)
		return iface;
	iface = calloc(1, sizeof(*iface));
	if (!iface)
		return NULL;
	iface->endpoint = endpoint;
	TAILQ_INIT(&iface->ready);
	LIST_INSERT_HEAD(&ifaces, iface, link);
	return iface;
}

void iface_destroy(struct weft_iface *iface)
{
	struct weft_conn *next;

	/* Only dials that were never accepted are left. */
	for (struct weft_conn *conn = LIST_FIRST(&iface->conns); conn;
	     conn = next) {
		next = LIST_NEXT(conn, link);
		conn_destroy(conn);
	}
	if (iface->held && world.active)
		stream_repost(iface->held);
	LIST_REMOVE(iface, link);
	free(iface);
}

struct weft_conn *conn_new(struct weft_iface *iface)
{
	struct weft_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->iface = iface;
	conn->outbound = conn->inbound = NO_CONN_ID;
	conn->serial = ++last_serial;
	STAILQ_INIT(&conn->inbox);
	STAILQ_INIT(&conn->transfers);
	LIST_INSERT_HEAD(&iface->conns, conn, link);
	return conn;
}

struct weft_conn *conn_find(struct weft_iface *iface, const struct rank *rank,
			    uint64_t endpoint)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->conns, link)
		if (conn->dialled && conn->rank == rank &&
		    conn->endpoint == endpoint)
			break;
	return conn;
}

static struct weft_conn *conn_by_serial(struct weft_iface *iface,
					uint64_t serial)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->conns, link)
		if (conn->serial == serial)
			break;
	return conn;
}

void conn_for_each(void (*visit)(struct weft_conn *conn))
{
	struct weft_iface *iface;
	struct weft_conn *conn;

	LIST_FOREACH(iface, &ifaces, link)
		LIST_FOREACH(conn, &iface->conns, link)
			visit(conn);
}

void conn_make_ready(struct weft_conn *conn)
{
	if (conn->ready)
		return;
	conn->ready = true;
	conn->iface->ready_count++;
	TAILQ_INSERT_TAIL(&conn->iface->ready, conn, ready_link);
}

void conn_clear_ready(struct weft_conn *conn)
{
	if (!conn->ready)
		return;
	conn->ready = false;
	conn->iface->ready_count--;
	TAILQ_REMOVE(&conn->iface->ready, conn, ready_link);
}

void conn_break(struct weft_conn *conn, int status, const char *why)
{
	if (conn->status)
		return;
	conn->status = status;
	conn->why = strdup(why);
	conn->credit = 0;
	conn_make_ready(conn);
}

void conn_break_all(int status, const char *why)
{
	struct weft_iface *iface;
	struct weft_conn *conn;

	LIST_FOREACH(iface, &ifaces, link)
		LIST_FOREACH(conn, &iface->conns, link)
			conn_break(conn, status, why);
}

static int send_control(struct rank *rank, const struct control *control,
			const void *greeting, size_t length)
{
	struct message *message = message_new(sizeof(*control) + length);

	if (!message)
		return MPI_ERR_NO_MEM;
	memcpy(message->data, control, sizeof(*control));
	if (length)
		memcpy(message->data + sizeof(*control), greeting, length);
	return stream_send(rank, TAG_CONTROL, message);
}

static void refuse(struct rank *rank, uint64_t endpoint, uint64_t serial)
{
	struct control control = {
		.kind = CONTROL_REFUSE, .to = endpoint, .answers = serial};

	send_control(rank, &control, NULL, 0);
}

static bool rank_grow_ids(struct rank *rank, unsigned int conn_id)
{
	struct id_entry *ids;

	if (conn_id < rank->id_count)
		return true;
	if (conn_id >= CONN_ID_COUNT)
		return false;
	ids = reallocarray(rank->ids, conn_id + 1, sizeof(*ids));
	if (!ids)
		return false;
	while (rank->id_count <= conn_id)
		ids[rank->id_count++] = (struct id_entry){0};
	rank->ids = ids;
	return true;
}

int conn_open(struct weft_conn *conn, const void *greeting, size_t length,
	      char *why)
{
	struct rank *rank = conn->rank;
	struct control control = {
		.kind = CONTROL_OPEN,
		.abilities = TAKES_BARE_PAYLOADS | TAKES_LENGTHS_IN_TAGS,
		.from = conn->iface->endpoint,
		.to = conn->endpoint,
		.serial = conn->serial,
		.answers = conn->peer_serial,
	};
	int code;

	while (control.conn_id < rank->id_count &&
	       rank->ids[control.conn_id].taken)
		control.conn_id++;
	if (!rank_grow_ids(rank, control.conn_id))
		return weft_explain(why, -FI_ENOMEM,
				    "no room for connection %u to MPI rank %d",
				    control.conn_id + 1, rank->number);
	code = send_control(rank, &control, greeting, length);
	if (code)
		return explain_mpi(why, "MPI_Isend", code);
	rank->ids[control.conn_id].taken = true;
	conn->outbound = (int)control.conn_id;
	conn->credit = conn->status ? 0 : CREDIT_WINDOW;
	conn->deadline = weft_now() + world.settings.timeout;
	conn_make_ready(conn);
	return 0;
}

/* The stream is ordered, so a closed connection's number is free at once. */
static void conn_hang_up(struct weft_conn *conn)
{
	struct control control = {.kind = CONTROL_CLOSE,
				  .conn_id = conn->outbound};

	if (conn->outbound != NO_CONN_ID) {
		send_control(conn->rank, &control, NULL, 0);
		conn->rank->ids[conn->outbound].taken = false;
	} else if (conn->peer_serial) {
		refuse(conn->rank, conn->endpoint, conn->peer_serial);
	}
	if (conn->inbound != NO_CONN_ID)
		conn->rank->ids[conn->inbound].inbound = NULL;
	conn->outbound = conn->inbound = NO_CONN_ID;
}

void conn_drop_messages(struct weft_conn *conn)
{
	struct message *message;

	while ((message = STAILQ_FIRST(&conn->inbox))) {
		STAILQ_REMOVE_HEAD(&conn->inbox, link);
		stream_retire(conn->rank, message);
	}
	if (conn->probe)
		stream_retire(conn->rank, conn->probe);
	conn->probe = NULL;
}

void conn_destroy(struct weft_conn *conn)
{
	if (conn->inbound != NO_CONN_ID)
		window_shut_out(conn->serial);
	if (world.active) {
		conn_hang_up(conn);
		conn_drop_messages(conn);
	}
	transfer_drop_all(conn);
	conn_clear_ready(conn);
	LIST_REMOVE(conn, link);
	free(conn->greeting);
	free(conn->why);
	free(conn);
}

void conn_end_all(void)
{
	conn_break_all(-FI_ESHUTDOWN, "this process has finalised MPI");
	conn_for_each(conn_hang_up);
	conn_for_each(conn_drop_messages);
}

void conn_return_credit(struct weft_conn *conn)
{
	struct control control = {.kind = CONTROL_CREDIT,
				  .conn_id = conn->outbound,
				  .credit = conn->owed};

	if (conn->outbound != NO_CONN_ID &&
	    !send_control(conn->rank, &control, NULL, 0))
		conn->owed = 0;
}

/* It costs credit, so a peer that never polls gets a bounded number, and never
 * the half that frames need. */
void conn_nudge(struct weft_conn *conn)
{
	struct message *message;

	if (conn->credit < CREDIT_WINDOW / 2)
		return;
	message = message_new(0);
	if (message && !stream_send_frame(conn->rank, conn->outbound, message))
		conn->credit -= CREDIT_OVERHEAD;
}

static void conn_enqueue(struct weft_conn *conn, struct message *message)
{
	if (!message) {
		conn_break(conn, -FI_ENOMEM, "no memory for a frame from MPI");
		return;
	}
	STAILQ_INSERT_TAIL(&conn->inbox, message, link);
	conn_make_ready(conn);
}

/* A dial that crosses ours joins it.  Any other waits for poll to offer it. */
static struct weft_conn *conn_for_dial(struct weft_iface *iface,
				       struct rank *rank,
				       const struct rx_buf *rx_buf)
{
	const struct control *control = (const void *)rx_buf->data;
	struct weft_conn *conn = conn_find(iface, rank, control->from);

	if (conn && !conn->status)
		return conn;
	conn = conn_new(iface);
	if (!conn)
		return NULL;
	conn->dialled = true;
	conn_enqueue(conn, message_copy(control + 1,
					rx_buf->length - sizeof(*control)));
	return conn;
}

static void on_open(struct rank *rank, const struct rx_buf *rx_buf)
{
	const struct control *control = (const void *)rx_buf->data;
	struct weft_iface *iface = iface_find(control->to);
	struct weft_conn *conn = NULL;

	if (iface && world.active && rank_grow_ids(rank, control->conn_id))
		conn = control->answers
			       ? conn_by_serial(iface, control->answers)
			       : conn_for_dial(iface, rank, rx_buf);
	if (!conn || conn->inbound != NO_CONN_ID) {
		refuse(rank, control->from, control->serial);
		return;
	}
	conn->rank = rank;
	conn->endpoint = control->from;
	conn->peer_serial = control->serial;
	conn->inbound = (int)control->conn_id;
	if (control->abilities & TAKES_BARE_PAYLOADS)
		conn->bare_below = sizeof(struct weft_header);
	if (control->abilities & TAKES_LENGTHS_IN_TAGS)
		rank->tagged_below = stream.tag_lengths;
	rank->ids[control->conn_id].inbound = conn;
}

static void on_refuse(const struct rank *rank, const struct control *control)
{
	struct weft_iface *iface = iface_find(control->to);
	struct weft_conn *conn =
		iface ? conn_by_serial(iface, control->answers) : NULL;
	char why[WEFT_REASON_SIZE];

	/* If the peer has opened its side, its close follows its frames. */
	if (!conn || conn->inbound != NO_CONN_ID)
		return;
	weft_explain(why, 0,
		     "MPI rank %d has no such endpoint: it has closed, or the "
		     "address belongs to another MPI job",
		     rank->number);
	conn_break(conn, -FI_ECONNREFUSED, why);
}

static void on_close(struct weft_conn *conn)
{
	char why[WEFT_REASON_SIZE];

	conn->rank->ids[conn->inbound].inbound = NULL;
	conn->inbound = NO_CONN_ID;
	weft_explain(why, 0,
		     "the peer at MPI rank %d has closed the connection",
		     conn->rank->number);
	conn_break(conn, -FI_ECONNRESET, why);
}

static void on_control(const struct rx_buf *rx_buf)
{
	const struct control *control = (const void *)rx_buf->data;
	struct rank *rank = stream_rank(rx_buf->source);
	struct weft_conn *conn = conn_of_id(rank, control->conn_id);

	if (!rank)
		return;
	if (control->kind == CONTROL_OPEN)
		on_open(rank, rx_buf);
	else if (control->kind == CONTROL_REFUSE)
		on_refuse(rank, control);
	else if (control->kind == CONTROL_CLOSE && conn)
		on_close(conn);
	else if (control->kind == CONTROL_CREDIT && conn && !conn->status)
		conn->credit += control->credit;
}

void conn_dispatch(const struct rx_buf *rx_buf)
{
	struct weft_conn *conn = conn_of_rx_buf(rx_buf);
	bool wanted = conn && !conn->status;
	struct message *message;

	if (rx_buf->tag == TAG_CONTROL) {
		on_control(rx_buf);
		return;
	}
	if (rx_buf_is_short(rx_buf))
		message = wanted ? message_copy(rx_buf->data, rx_buf->length)
				 : NULL;
	else
		message = stream_receive_body(rx_buf, wanted);
	if (wanted)
		conn_enqueue(conn, message);
}

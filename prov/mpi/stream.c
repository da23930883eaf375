#include "stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "conn.h"

enum {
	RX_BUFS_POSTED = 16,
	DRAIN_BATCH = 256,
	SPARE_SIZE = 256,
};

struct stream stream;

struct rank *stream_rank(int number)
{
	struct rank *rank = stream.ranks[number];

	if (rank)
		return rank;
	rank = calloc(1, sizeof(*rank));
	if (!rank)
		return NULL;
	rank->number = number;
	STAILQ_INIT(&rank->unfinished);
	stream.ranks[number] = rank;
	return rank;
}

struct message *message_new(size_t length)
{
	struct message *message = stream.spare;

	if (message && length <= SPARE_SIZE)
		stream.spare = NULL;
	else
		message = malloc(sizeof(*message) +
				 (length > SPARE_SIZE ? length : SPARE_SIZE));
	if (unlikely(!message))
		return NULL;
	message->request = MPI_REQUEST_NULL;
	message->length = length;
	return message;
}

struct message *message_copy(const void *data, size_t length)
{
	struct message *message = message_new(length);

	if (message)
		memcpy(message->data, data, length);
	return message;
}

static void message_free(struct message *message)
{
	if (!stream.spare && message->length <= SPARE_SIZE)
		stream.spare = message;
	else
		free(message);
}

/* A request that fails has ended too. */
static bool message_finished(struct message *message)
{
	int done;

	return message->request == MPI_REQUEST_NULL ||
	       MPI_Test(&message->request, &done, MPI_STATUS_IGNORE) || done;
}

void stream_retire(struct rank *rank, struct message *message)
{
	if (STAILQ_EMPTY(&rank->unfinished)) {
		if (message_finished(message)) {
			message_free(message);
			return;
		}
		LIST_INSERT_HEAD(&stream.busy, rank, busy_link);
	}
	STAILQ_INSERT_TAIL(&rank->unfinished, message, link);
}

static void rank_reap(struct rank *rank)
{
	struct message *message;

	while ((message = STAILQ_FIRST(&rank->unfinished))) {
		if (!message_finished(message))
			return;
		STAILQ_REMOVE_HEAD(&rank->unfinished, link);
		message_free(message);
	}
	LIST_REMOVE(rank, busy_link);
}

bool stream_reap(void)
{
	struct rank *next;

	for (struct rank *rank = LIST_FIRST(&stream.busy); rank; rank = next) {
		next = LIST_NEXT(rank, busy_link);
		rank_reap(rank);
	}
	return !LIST_EMPTY(&stream.busy);
}

/* Never MPI_Send: even a short one waits once the receiver stops polling. */
static inline int send_on(MPI_Comm comm, struct rank *rank, int tag,
			  struct message *message)
{
	int code = MPI_Isend(message->data, (int)message->length, MPI_BYTE,
			     rank->number, tag, comm, &message->request);

	if (unlikely(code))
		message_free(message);
	else
		stream_retire(rank, message);
	return code;
}

int stream_send(struct rank *rank, int tag, struct message *message)
{
	return send_on(world.stream, rank, tag, message);
}

static WEFT_NOINLINE int send_long(struct rank *rank, int tag,
				   struct message *body)
{
	uint32_t length = body->length;
	struct message *notice = message_new(sizeof(length));
	int code = MPI_ERR_NO_MEM;

	if (notice) {
		memcpy(notice->data, &length, sizeof(length));
		code = stream_send(rank, tag, notice);
	}
	if (!code)
		return send_on(world.bodies, rank, 0, body);
	message_free(body);
	return code;
}

int stream_send_frame(struct rank *rank, unsigned int conn_id,
		      struct message *message)
{
	int base = 2 * (int)conn_id;

	if (message->length < rank->tagged_below)
		base += (int)message->length << TAG_BITS;
	else if (unlikely(message->length > SHORT_MAX))
		return send_long(rank, base + TAG_LONG, message);
	return stream_send(rank, base + TAG_SHORT, message);
}

void stream_repost(struct rx_buf *rx_buf)
{
	char why[WEFT_REASON_SIZE];
	int code = MPI_Start(&rx_buf->request);

	if (unlikely(code)) {
		explain_mpi(why, "MPI_Start", code);
		conn_break_all(-FI_EIO, why);
		return;
	}
	STAILQ_INSERT_TAIL(&stream.posted, rx_buf, link);
}

/* Nothing tells whose message was lost, so every connection has a gap. */
void stream_receive_failed(int code)
{
	char why[WEFT_REASON_SIZE];

	STAILQ_REMOVE_HEAD(&stream.posted, link);
	explain_mpi(why, "an MPI receive", code);
	conn_break_all(-FI_EIO, why);
}

struct message *stream_receive_body(const struct rx_buf *rx_buf, bool wanted)
{
	static uint8_t sink[sizeof(struct weft_header) + FRAME_MAX];
	struct message *body = NULL;
	MPI_Request request;
	uint32_t length;

	memcpy(&length, rx_buf->data, sizeof(length));
	if (wanted)
		body = message_new(length);
	if (body && !MPI_Irecv(body->data, (int)length, MPI_BYTE,
			       rx_buf->source, 0, world.bodies, &body->request))
		return body;
	free(body);
	if (!MPI_Irecv(sink, sizeof(sink), MPI_BYTE, rx_buf->source, 0,
		       world.bodies, &request))
		MPI_Request_free(&request);
	return NULL;
}

void stream_drain(void)
{
	struct rx_buf *rx_buf;

	for (int i = 0; i < DRAIN_BATCH && (rx_buf = stream_receive()); i++) {
		conn_dispatch(rx_buf);
		stream_repost(rx_buf);
	}
	stream_reap();
}

static int add_rx_buf(char *why)
{
	struct rx_buf **rx_bufs =
		reallocarray(stream.rx_bufs, stream.rx_buf_count + 1,
			     sizeof(struct rx_buf *));
	struct rx_buf *rx_buf = NULL;
	int code;

	if (rx_bufs) {
		stream.rx_bufs = rx_bufs;
		rx_buf = malloc(sizeof(*rx_buf));
	}
	if (!rx_buf)
		return weft_explain(why, -FI_ENOMEM,
				    "no memory for MPI receives");
	code = MPI_Recv_init(rx_buf->data, SHORT_MAX, MPI_BYTE, MPI_ANY_SOURCE,
			     MPI_ANY_TAG, world.stream, &rx_buf->request);
	if (code) {
		free(rx_buf);
		return explain_mpi(why, "MPI_Recv_init", code);
	}
	stream.rx_bufs[stream.rx_buf_count++] = rx_buf;
	stream_repost(rx_buf);
	return 0;
}

int stream_reserve(unsigned int held, char *why)
{
	int status = 0;

	while (!status && stream.rx_buf_count < RX_BUFS_POSTED + held)
		status = add_rx_buf(why);
	return status;
}

int stream_open(char *why)
{
	int *last_tag, found = 0;

	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &last_tag, &found);
	if (found)
		stream.tag_lengths =
			MIN(((size_t)*last_tag + 1) >> TAG_BITS, TAG_LENGTHS);
	STAILQ_INIT(&stream.posted);
	stream.ranks = calloc(world.size, sizeof(struct rank *));
	if (!stream.ranks)
		return weft_explain(why, -FI_ENOMEM, "no memory for %d ranks",
				    world.size);
	return 0;
}

/* The memory stays: another thread may be delivering from a slot, endpoints
 * may close later, and MPI may yet read what it has not sent. */
void stream_close(void)
{
	struct message *message;
	struct rx_buf *rx_buf;
	struct rank *rank;

	STAILQ_FOREACH(rx_buf, &stream.posted, link)
		MPI_Cancel(&rx_buf->request);
	STAILQ_FOREACH(rx_buf, &stream.posted, link)
		MPI_Wait(&rx_buf->request, MPI_STATUS_IGNORE);
	for (unsigned int i = 0; i < stream.rx_buf_count; i++)
		MPI_Request_free(&stream.rx_bufs[i]->request);
	LIST_FOREACH(rank, &stream.busy, busy_link)
		STAILQ_FOREACH(message, &rank->unfinished, link)
			if (message->request != MPI_REQUEST_NULL)
				MPI_Request_free(&message->request);
}

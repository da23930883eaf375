/* Sending and receiving MPI messages.  All of it needs the world's lock. */
#ifndef WEFT_MPI_STREAM_H
#define WEFT_MPI_STREAM_H

#include <sys/queue.h>

#include "wire.h"
#include "world.h"

/* A buffer from malloc, and the request that MPI may still have on it. */
struct message {
	STAILQ_ENTRY(message) link;
	MPI_Request request;
	size_t length;
	uint8_t data[];
};

STAILQ_HEAD(message_queue, message);

/* A persistent receive for one short message. */
struct rx_buf {
	STAILQ_ENTRY(rx_buf) link;
	MPI_Request request;
	int source, tag, length;
	_Alignas(8) uint8_t data[SHORT_MAX];
};

struct id_entry {
	struct weft_conn *inbound; /* that the rank knows by this id */
	bool taken;		   /* we have given one this id */
};

struct rank {
	int number;
	size_t tagged_below; /* shorter frames have their length in the tag */
	unsigned int id_count;
	struct id_entry *ids;
	struct message_queue unfinished; /* freed as their requests end */
	LIST_ENTRY(rank) busy_link;
};

struct stream {
	/* In the order of posting, which is the order of matching. */
	STAILQ_HEAD(, rx_buf) posted;
	struct rx_buf **rx_bufs;
	unsigned int rx_buf_count;
	size_t tag_lengths;	/* TAG_LENGTHS, or as many as MPI's tags hold */
	struct rank **ranks;	/* by number; NULL until needed */
	LIST_HEAD(, rank) busy; /* those with unfinished messages */
	struct message *spare;	/* keeps malloc away from small frames */
};

extern __attribute__((visibility("hidden"))) struct stream stream;

int stream_open(char *why);
void stream_close(void);

/* NULL if out of memory. */
struct rank *stream_rank(int number);
struct message *message_new(size_t length);
struct message *message_copy(const void *data, size_t length);

/* Sends the message and frees it, whatever the result: an MPI code. */
int stream_send(struct rank *rank, int tag, struct message *message);
/* The same for a frame of any length. */
int stream_send_frame(struct rank *rank, unsigned int conn_id,
		      struct message *message);
/* Frees a message once MPI has finished with it. */
void stream_retire(struct rank *rank, struct message *message);
/* Frees what it can, and says whether any message is left. */
bool stream_reap(void);

void stream_repost(struct rx_buf *rx_buf);
/* Makes sure of enough buffers though `held` of them are never given back. */
int stream_reserve(unsigned int held, char *why);
/* Starts receiving an announced body into a new message.  If it is unwanted or
 * there is no memory, drops the body and returns NULL. */
struct message *stream_receive_body(const struct rx_buf *rx_buf, bool wanted);
/* Passes a bounded batch of messages to conn_dispatch, and reaps. */
void stream_drain(void);
__attribute__((cold)) void stream_receive_failed(int code);

/* Returns the next short message or NULL.  Give it back by stream_repost. */
static inline struct rx_buf *stream_receive(void)
{
	struct rx_buf *rx_buf = STAILQ_FIRST(&stream.posted);
	MPI_Status status;
	int done, code;

	if (unlikely(!rx_buf))
		return NULL;
	code = MPI_Test(&rx_buf->request, &done, &status);
	if (unlikely(code))
		stream_receive_failed(code);
	if (code || !done)
		return NULL;
	STAILQ_REMOVE_HEAD(&stream.posted, link);
	rx_buf->source = status.MPI_SOURCE;
	rx_buf->tag = status.MPI_TAG & ((1 << TAG_BITS) - 1);
	rx_buf->length = status.MPI_TAG >> TAG_BITS;
	if (!rx_buf->length || unlikely(rx_buf->length >= TAG_LENGTHS))
		MPI_Get_count(&status, MPI_BYTE, &rx_buf->length);
	return rx_buf;
}

#endif

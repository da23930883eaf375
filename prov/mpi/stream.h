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
struct slot {
	STAILQ_ENTRY(slot) link;
	MPI_Request request;
	int source, tag, length;
	_Alignas(8) uint8_t data[SHORT_MAX];
};

struct channel {
	struct weft_conn *inbound; /* owns the rank's channel of this number */
	bool taken;		   /* ours of this number */
};

struct rank {
	int number;
	size_t tagged_below; /* shorter frames have their length in the tag */
	unsigned int channel_count;
	struct channel *channels;
	struct message_queue unfinished; /* freed as their requests end */
	LIST_ENTRY(rank) busy_link;
};

struct stream {
	/* In the order of posting, which is the order of matching. */
	STAILQ_HEAD(, slot) posted;
	struct slot **slots;
	unsigned int slot_count;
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
int stream_send_frame(struct rank *rank, unsigned int channel,
		      struct message *message);
/* Frees a message once MPI has finished with it. */
void stream_retire(struct rank *rank, struct message *message);
/* Frees what it can, and says whether any message is left. */
bool stream_reap(void);

void stream_repost(struct slot *slot);
/* Makes sure of enough slots though `loans` of them are never given back. */
int stream_reserve(unsigned int loans, char *why);
/* Starts receiving an announced body into a new message.  If it is unwanted or
 * there is no memory, drops the body and returns NULL. */
struct message *stream_receive_body(const struct slot *slot, bool wanted);
/* Passes a bounded batch of messages to conn_dispatch, and reaps. */
void stream_drain(void);
__attribute__((cold)) void stream_receive_failed(int code);

/* Returns the next short message or NULL.  Give it back by stream_repost. */
static inline struct slot *stream_receive(void)
{
	struct slot *slot = STAILQ_FIRST(&stream.posted);
	MPI_Status status;
	int done, code;

	if (unlikely(!slot))
		return NULL;
	code = MPI_Test(&slot->request, &done, &status);
	if (unlikely(code))
		stream_receive_failed(code);
	if (code || !done)
		return NULL;
	STAILQ_REMOVE_HEAD(&stream.posted, link);
	slot->source = status.MPI_SOURCE;
	slot->tag = status.MPI_TAG & ((1 << TAG_BITS) - 1);
	slot->length = status.MPI_TAG >> TAG_BITS;
	if (!slot->length || unlikely(slot->length >= TAG_LENGTHS))
		MPI_Get_count(&status, MPI_BYTE, &slot->length);
	return slot;
}

#endif

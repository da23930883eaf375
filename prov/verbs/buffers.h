/* The registered buffers that all connections of an interface share. */
#ifndef VERBS_BUFFERS_H
#define VERBS_BUFFERS_H

#include <stdalign.h>
#include <sys/queue.h>

#include <infiniband/verbs.h>
#include <weft/transport.h>

enum {
	/* What the core may put before a message, and a whole cache line. */
	VERBS_MARGIN = 256 - sizeof(struct weft_header),
	VERBS_BUFFER_PAYLOAD = WEFT_FRAME_MIN + VERBS_MARGIN,
	VERBS_EAGER_LIMIT = 32 << 10,
	VERBS_MAX_FRAME = VERBS_EAGER_LIMIT + VERBS_MARGIN,
	/* The most receive buffers that are posted again together. */
	VERBS_RECEIVE_BATCH = 16,
};

/* What a buffer holds: a frame, or a fragment of a longer one. */
struct verbs_frame {
	alignas(64) struct weft_header header;
	uint8_t payload[VERBS_BUFFER_PAYLOAD];
};

struct verbs_buffer {
	struct verbs_frame *frame;
	struct ibv_sge sge;    /* all of `frame` */
	struct ibv_recv_wr wr; /* posts it, if it is a receive buffer */
	uint32_t used;	       /* bytes to send, if it is a send buffer */
	SLIST_ENTRY(verbs_buffer) link;
};

SLIST_HEAD(verbs_buffers, verbs_buffer);
SLIST_HEAD(verbs_slabs, verbs_slab);

/* Buffers for frames to send, bounced RMA and the results of atomics. */
struct verbs_pool {
	struct verbs_buffers free;
	unsigned int free_count;
	struct verbs_slabs slabs;
};

struct verbs_receives {
	struct ibv_srq *srq;
	struct ibv_recv_wr *spent; /* to be posted again together */
	unsigned int until_post;
	unsigned int batch; /* so many may be off the queue, and are not lent */
	unsigned int count;
	struct verbs_slabs slabs;
};

/* New memory.  Returns NULL with errno set. */
struct ibv_mr *verbs_map_registered(struct ibv_pd *pd, size_t size,
				    unsigned int access);
void verbs_unmap_registered(struct ibv_mr *mr);

int verbs_pool_grow(struct verbs_pool *pool, struct ibv_pd *pd,
		    unsigned int count, char *why);
void verbs_pool_destroy(struct verbs_pool *pool);

/* Makes an empty queue with room for `most` buffers. */
int verbs_receives_create(struct verbs_receives *receives, struct ibv_pd *pd,
			  unsigned int most, void *context, char *why);
int verbs_receives_grow(struct verbs_receives *receives, struct ibv_pd *pd,
			unsigned int count, char *why);
/* Also undoes a create that failed. */
void verbs_receives_destroy(struct verbs_receives *receives);

/* Posts the spent buffers.  Returns 0 or an errno. */
static inline int verbs_receives_post(struct verbs_receives *receives)
{
	struct ibv_recv_wr *first = receives->spent;
	struct ibv_recv_wr *refused;

	receives->spent = NULL;
	receives->until_post = receives->batch;
	return ibv_post_srq_recv(receives->srq, first, &refused);
}

#endif

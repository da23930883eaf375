/* The registered buffers that all connections of an interface share. */
#ifndef VERBS_BUFFERS_H
#define VERBS_BUFFERS_H

#include <stdalign.h>
#include <sys/queue.h>

#include <infiniband/verbs.h>
#include <weft/transport.h>

/* Room for the largest frame, in whole cache lines. */
struct verbs_frame {
	alignas(64) struct weft_header header;
	uint8_t payload[WEFT_FRAME_MIN + 256 - sizeof(struct weft_header)];
};

/* One frame's worth of registered memory. */
struct verbs_buffer {
	struct verbs_frame *frame;
	struct ibv_sge sge;    /* all of `frame` */
	struct ibv_recv_wr wr; /* posts it, if it is a receive buffer */
	SLIST_ENTRY(verbs_buffer) link;
};

SLIST_HEAD(verbs_slabs, verbs_slab);

/* Buffers for frames to send, bounced RMA and the results of atomics. */
struct verbs_pool {
	SLIST_HEAD(, verbs_buffer) free;
	unsigned int free_count;
	struct verbs_slabs slabs;
};

struct verbs_receives {
	struct ibv_srq *srq;
	struct ibv_recv_wr *spent; /* to be posted again together */
	unsigned int until_post;
	unsigned int batch;
	struct verbs_slabs slabs;
};

int verbs_pool_grow(struct verbs_pool *pool, struct ibv_pd *pd,
		    unsigned int count, char *why);
void verbs_pool_destroy(struct verbs_pool *pool);

int verbs_receives_create(struct verbs_receives *receives, struct ibv_pd *pd,
			  unsigned int depth, void *context, char *why);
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

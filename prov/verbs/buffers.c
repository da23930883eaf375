#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "verbs.h"

/* Buffers under one registration. */
struct verbs_slab {
	SLIST_ENTRY(verbs_slab) link;
	struct ibv_mr *mr;
	struct verbs_buffer buffers[];
};

struct ibv_mr *verbs_map_registered(struct ibv_pd *pd, size_t size,
				    unsigned int access)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;
	int error;

	if (memory == MAP_FAILED)
		return NULL;
	/* Or copy-on-write could leave the device with the child's pages. */
	madvise(memory, size, MADV_DONTFORK);
	mr = ibv_reg_mr(pd, memory, size, access);
	if (!mr) {
		error = errno;
		munmap(memory, size);
		errno = error;
	}
	return mr;
}

void verbs_unmap_registered(struct ibv_mr *mr)
{
	void *memory = mr->addr;
	size_t size = mr->length;

	ibv_dereg_mr(mr);
	munmap(memory, size);
}

static int slab_add(struct verbs_slabs *slabs, struct ibv_pd *pd,
		    unsigned int count, char *why)
{
	struct verbs_slab *slab =
		calloc(1, sizeof(*slab) + count * sizeof(slab->buffers[0]));
	struct verbs_frame *frames;
	int status;

	if (!slab)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	slab->mr = verbs_map_registered(pd, count * sizeof(*frames),
					IBV_ACCESS_LOCAL_WRITE);
	if (!slab->mr) {
		status = verbs_explain_errno(why, errno, "register buffers");
		free(slab);
		return status;
	}
	frames = slab->mr->addr;
	for (unsigned int i = 0; i < count; i++) {
		slab->buffers[i].frame = &frames[i];
		slab->buffers[i].sge = (struct ibv_sge){
			.addr = (uintptr_t)&frames[i],
			.length = sizeof(frames[i]),
			.lkey = slab->mr->lkey,
		};
	}
	SLIST_INSERT_HEAD(slabs, slab, link);
	return 0;
}

static void slabs_destroy(struct verbs_slabs *slabs)
{
	while (!SLIST_EMPTY(slabs)) {
		struct verbs_slab *slab = SLIST_FIRST(slabs);

		SLIST_REMOVE_HEAD(slabs, link);
		verbs_unmap_registered(slab->mr);
		free(slab);
	}
}

int verbs_pool_grow(struct verbs_pool *pool, struct ibv_pd *pd,
		    unsigned int count, char *why)
{
	int status = slab_add(&pool->slabs, pd, count, why);

	if (status)
		return status;
	for (unsigned int i = 0; i < count; i++)
		SLIST_INSERT_HEAD(&pool->free,
				  &SLIST_FIRST(&pool->slabs)->buffers[i], link);
	pool->free_count += count;
	return 0;
}

void verbs_pool_destroy(struct verbs_pool *pool)
{
	slabs_destroy(&pool->slabs);
}

int verbs_receives_create(struct verbs_receives *receives, struct ibv_pd *pd,
			  unsigned int most, void *context, char *why)
{
	struct ibv_srq_init_attr init = {
		.srq_context = context, .attr = {.max_wr = most, .max_sge = 1}};

	receives->srq = ibv_create_srq(pd, &init);
	if (!receives->srq)
		return verbs_explain_errno(why, errno,
					   "create the shared receive queue");
	return 0;
}

int verbs_receives_grow(struct verbs_receives *receives, struct ibv_pd *pd,
			unsigned int count, char *why)
{
	int status = slab_add(&receives->slabs, pd, count, why);

	if (status)
		return status;
	for (unsigned int i = 0; i < count; i++) {
		struct verbs_buffer *buffer =
			&SLIST_FIRST(&receives->slabs)->buffers[i];

		buffer->wr = (struct ibv_recv_wr){
			.wr_id = (uintptr_t)buffer,
			.next = receives->spent,
			.sg_list = &buffer->sge,
			.num_sge = 1,
		};
		receives->spent = &buffer->wr;
	}
	status = verbs_receives_post(receives);
	if (status)
		return verbs_explain_errno(why, status, "post receives");
	receives->count += count;
	return 0;
}

void verbs_receives_destroy(struct verbs_receives *receives)
{
	if (receives->srq)
		ibv_destroy_srq(receives->srq);
	slabs_destroy(&receives->slabs);
}

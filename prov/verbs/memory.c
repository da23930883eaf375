/* Registered memory.  A packed key is a weft_key. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "verbs.h"

void verbs_warn_of_pinning(struct weft_pd *pd, const char *why)
{
	if (!atomic_exchange(&pd->warned_of_pinning, true))
		verbs_core->log(WEFT_LOG_WARN,
				"verbs: transfers will be slower: %s", why);
}

static unsigned int access_flags(const struct weft_pd *pd,
				 const struct weft_reg *reg)
{
	unsigned int flags = 0;

	if (reg->access & WEFT_ACCESS_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (reg->access & WEFT_ACCESS_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (reg->access & WEFT_ACCESS_LOCAL_WRITE)
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (reg->access & WEFT_ACCESS_ATOMIC &&
	    pd->port.device.atomic_cap != IBV_ATOMIC_NONE)
		flags |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
	/* A kernel or device without it ignores this flag. */
	if (reg->flags & WEFT_REG_RELAXED)
		flags |= IBV_ACCESS_RELAXED_ORDERING;
	if (reg->flags & WEFT_REG_ON_DEMAND)
		flags |= IBV_ACCESS_ON_DEMAND;
	return flags;
}

static bool can_page_on_demand(const struct weft_pd *pd,
			       const struct weft_reg *reg, unsigned int flags)
{
	uint32_t needed = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;

	if (flags & IBV_ACCESS_REMOTE_ATOMIC)
		needed |= IBV_ODP_SUPPORT_ATOMIC;
	return (pd->on_demand & needed) == needed &&
	       reg->kind == WEFT_MEMORY_HOST && reg->dmabuf < 0;
}

static int explain_refusal(struct weft_pd *pd, const struct weft_reg *reg,
			   int error, char *why)
{
	int status;

	if (reg->dmabuf >= 0)
		return weft_explain(
			why, error == ENOMEM ? -FI_ENOMEM : -FI_EOPNOTSUPP,
			"%s cannot register a dmabuf: %s", pd->port.name,
			strerror(error));
	if (reg->kind != WEFT_MEMORY_HOST)
		return weft_explain(
			why, error == ENOMEM ? -FI_ENOMEM : -FI_EOPNOTSUPP,
			"%s cannot register GPU memory: %s; load "
			"the nvidia-peermem module",
			pd->port.name, strerror(error));
	status = verbs_explain_errno(why, error, "register memory");
	if (!(reg->flags & WEFT_REG_ON_DEMAND))
		verbs_warn_of_pinning(pd, why);
	return status;
}

static struct ibv_mr *register_range(const struct weft_pd *pd,
				     const struct weft_reg *reg, size_t length,
				     unsigned int flags)
{
	if (reg->dmabuf < 0)
		return ibv_reg_mr(pd->ibv, reg->base, length, flags);
	return ibv_reg_dmabuf_mr(pd->ibv, reg->dmabuf_offset, length,
				 (uintptr_t)reg->base, reg->dmabuf, (int)flags);
}

/* Whoever writes to GPU memory then reads its first byte.  With relaxed
 * ordering, that read could overtake the write. */
static bool add_flush_word(const struct weft_pd *pd, const struct weft_reg *reg,
			   struct weft_memory *memory, struct weft_key *key)
{
	const struct ibv_mr *mr = memory->mr;

	if (reg->kind == WEFT_MEMORY_HOST || !(reg->access & WEFT_ACCESS_WRITE))
		return true;
	if (!(reg->access & WEFT_ACCESS_READ) || reg->flags & WEFT_REG_RELAXED)
		mr = memory->flush_mr =
			register_range(pd, reg, 1, IBV_ACCESS_REMOTE_READ);
	if (mr)
		key->gpu = (struct verbs_flush_word){(uintptr_t)reg->base,
						     mr->rkey, true};
	return mr;
}

int verbs_reg(struct weft_pd *pd, const struct weft_reg *reg,
	      struct weft_memory **out, struct weft_packed_key *packed,
	      char *why)
{
	unsigned int flags = access_flags(pd, reg);
	struct weft_memory *memory;
	struct weft_key key = {0};

	if (reg->flags & WEFT_REG_ON_DEMAND &&
	    !can_page_on_demand(pd, reg, flags))
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "%s has no on-demand paging for it",
				    pd->port.name);
	memory = calloc(1, sizeof(*memory));
	if (!memory)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	memory->mr = register_range(pd, reg, reg->length, flags);
	if (!memory->mr || !add_flush_word(pd, reg, memory, &key)) {
		int status = explain_refusal(pd, reg, errno, why);

		verbs_dereg(pd, memory);
		return status;
	}
	key.rkey = memory->mr->rkey;
	packed->length = sizeof(key);
	memcpy(packed->data, &key, sizeof(key));
	*out = memory;
	return 0;
}

void verbs_dereg(struct weft_pd *pd, struct weft_memory *memory)
{
	if (memory->flush_mr)
		ibv_dereg_mr(memory->flush_mr);
	if (memory->mr)
		ibv_dereg_mr(memory->mr);
	free(memory);
}

int verbs_unpack(struct weft_conn *conn, const void *packed, size_t length,
		 struct weft_key **key)
{
	struct weft_key *unpacked;

	if (length != sizeof(*unpacked))
		return -FI_EINVAL;
	unpacked = malloc(sizeof(*unpacked));
	if (!unpacked)
		return -FI_ENOMEM;
	memcpy(unpacked, packed, length);
	*key = unpacked;
	return 0;
}

void verbs_release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}

/*
 * Memory that peers may access.  For RDMA lanes it is registered with the
 * domain.  For the others it is only exposed: entered in the interface's table,
 * against which bulk.c checks each access, and never shown to UCX.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "ucx.h"

/* Sets the ids of registered memory apart from those of exposed memory. */
#define REGISTERED (UINT64_C(1) << 63)

struct weft_memory {
	uint64_t id;
	char *base;
	size_t length;
	unsigned int access; /* 0 once revoked, or if the CPU cannot reach it */
	UT_hash_handle hh;

	/* Only if registered. */
	struct weft_pd *pd;
	ucp_mem_h handles[UCX_MAX_WORKERS];
	atomic_uint users; /* the core, and requests that UCX holds */
};

// NOLINTNEXTLINE(readability-function-size): uthash
static bool enter(struct weft_memory **table, struct weft_memory *memory)
{
	HASH_ADD(hh, *table, id, sizeof(memory->id), memory);
	return memory->hh.tbl;
}

static void leave(struct weft_memory **table, struct weft_memory *memory)
{
	HASH_DEL(*table, memory);
}

int ucx_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **result,
	       struct weft_packed_key *packed, char *why)
{
	const struct ucx_packed_key head = {.memory = ++iface->last_exposed};
	struct weft_memory *memory = malloc(sizeof(*memory));

	if (memory)
		*memory = (struct weft_memory){.id = head.memory,
					       .base = base,
					       .length = length,
					       .access = access};
	if (!memory || !enter(&iface->exposed, memory)) {
		free(memory);
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	}
	memcpy(packed->data, &head, sizeof(head));
	packed->length = sizeof(head);
	*result = memory;
	return 0;
}

void ucx_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	leave(&iface->exposed, memory);
	free(memory);
}

/* A device would break the connection over an access that it refuses. */
int ucx_revoke(struct weft_conn *conn, struct weft_memory *memory)
{
	const struct ucx_request *request;

	if (memory->pd)
		return WEFT_RETRY;
	memory->access = 0;
	TAILQ_FOREACH(request, &conn->active, link)
		if (request->served == memory->id)
			return WEFT_RETRY;
	return WEFT_DONE;
}

/* UCX registers all memory for reading, writing and atomics, whatever it is
 * asked, so this fails for a read-only mapping. */
int ucx_map(ucp_context_h context, void *base, size_t length,
	    ucs_memory_type_t type, ucp_mem_h *handle, char *why)
{
	const ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
			      UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = base,
		.length = length,
		.memory_type = type,
	};
	ucs_status_t status;
	int cause, ret;

	ucx_log_hush();
	status = ucp_mem_map(context, &params, handle);
	cause = ucx_log_resume();
	if (status == UCS_OK)
		return 0;
	*handle = NULL;
	ret = ucx_explain(status, "UCX cannot register memory", why);
	return cause == ENOMEM ? -FI_ENOMEM : ret;
}

static int append_key(ucp_context_h context, ucp_mem_h handle,
		      struct weft_packed_key *packed, char *why)
{
	void *rkey;
	size_t length;
	ucs_status_t status = ucp_rkey_pack(context, handle, &rkey, &length);

	if (status == UCS_OK) {
		if (length <= sizeof(packed->data) - packed->length) {
			memcpy(packed->data + packed->length, rkey, length);
			packed->length += length;
		} else {
			status = UCS_ERR_BUFFER_TOO_SMALL;
		}
		ucp_rkey_buffer_release(rkey);
	}
	return status == UCS_OK
		       ? 0
		       : ucx_explain(status, "UCX cannot pack a key", why);
}

/* Without GPUDirect, UCX maps device memory all the same, and emulates access
 * to it.  Only its key tells: that begins with a bit for each memory domain
 * that has registered the memory. */
static bool nics_have(const struct weft_pd *pd, const uint8_t *rkey)
{
	uint64_t domains;

	memcpy(&domains, rkey, sizeof(domains));
	return !(pd->resources.rdma_domains & ~domains);
}

static int map_and_pack(struct weft_memory *memory, bool cuda,
			struct weft_packed_key *packed, char *why)
{
	struct weft_pd *pd = memory->pd;
	struct ucx_packed_key head = {memory->id, sizeof(head), 0};
	bool atomics = memory->access & WEFT_ACCESS_ATOMIC &&
		       ucx_pd_has_nic_atomics(pd);
	int ret = 0;

	packed->length = sizeof(head);
	for (size_t i = 0; !ret && i < ucx_pd_context_count(pd, atomics); i++) {
		ucp_context_h context;

		head.atomic_offset = atomics ? packed->length : 0;
		ret = ucx_pd_context(pd, i, &context, why);
		if (!ret)
			ret = ucx_map(context, memory->base, memory->length,
				      ucx_memory_type(cuda),
				      &memory->handles[i], why);
		if (!ret)
			ret = append_key(context, memory->handles[i], packed,
					 why);
	}
	if (!ret && cuda && !nics_have(pd, packed->data + head.data_offset))
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "UCX cannot register CUDA memory with %s: "
				    "GPUDirect RDMA needs dmabuf support or "
				    "the nvidia-peermem module",
				    pd->devices.ports);
	memcpy(packed->data, &head, sizeof(head));
	return ret;
}

ucp_mem_h ucx_memory_hold(struct weft_memory *memory)
{
	atomic_fetch_add(&memory->users, 1);
	return memory->handles[0];
}

void ucx_memory_drop(struct weft_memory *memory)
{
	if (atomic_fetch_sub(&memory->users, 1) > 1)
		return;
	for (size_t i = 0; i < UCX_MAX_WORKERS && memory->handles[i]; i++)
		ucp_mem_unmap(memory->pd->contexts[i], memory->handles[i]);
	free(memory);
}

static int check_kind(const struct weft_pd *pd, const struct weft_reg *reg,
		      char *why)
{
	if (reg->flags & WEFT_REG_ON_DEMAND)
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "UCX does not promise on-demand paging");
	if (reg->kind == WEFT_MEMORY_HOST && reg->dmabuf >= 0)
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "UCX takes no dmabuf descriptor");
	if (reg->kind != WEFT_MEMORY_HOST &&
	    !(reg->kind == WEFT_MEMORY_CUDA && pd->cuda))
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "device memory needs UCX 1.16 or later, "
				    "built with CUDA");
	return 0;
}

int ucx_reg(struct weft_pd *pd, const struct weft_reg *reg,
	    struct weft_memory **result, struct weft_packed_key *packed,
	    char *why)
{
	const bool cuda = reg->kind == WEFT_MEMORY_CUDA;
	struct weft_memory *memory;
	int ret = check_kind(pd, reg, why);

	if (ret)
		return ret;
	memory = malloc(sizeof(*memory));
	if (!memory)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	*memory = (struct weft_memory){
		.id = REGISTERED | atomic_fetch_add(&pd->last_registered, 1),
		.base = reg->base,
		.length = reg->length,
		.access = cuda ? 0 : reg->access,
		.pd = pd,
		.users = 1,
	};
	ret = map_and_pack(memory, cuda, packed, why);
	if (!ret && memory->access & WEFT_ACCESS_ATOMIC) {
		pthread_mutex_lock(&pd->table_mutex);
		if (!enter(&pd->registered, memory))
			ret = weft_explain(why, -FI_ENOMEM, "out of memory");
		pthread_mutex_unlock(&pd->table_mutex);
	}
	if (ret)
		ucx_memory_drop(memory);
	else
		*result = memory;
	return ret;
}

void ucx_dereg(struct weft_pd *pd, struct weft_memory *memory)
{
	if (memory->access & WEFT_ACCESS_ATOMIC) {
		pthread_mutex_lock(&pd->table_mutex);
		leave(&pd->registered, memory);
		pthread_mutex_unlock(&pd->table_mutex);
	}
	ucx_memory_drop(memory);
}

// NOLINTNEXTLINE(readability-function-size): uthash
void *ucx_memory_resolve(struct weft_memory *table,
			 const struct ucx_bulk_header *transfer,
			 unsigned int access)
{
	struct weft_memory *memory;
	uint64_t offset;

	HASH_FIND(hh, table, &transfer->memory, sizeof(memory->id), memory);
	if (!memory || !(memory->access & access))
		return NULL;
	offset = transfer->address - (uintptr_t)memory->base;
	if (offset > memory->length ||
	    transfer->length > memory->length - offset)
		return NULL;
	return memory->base + offset;
}

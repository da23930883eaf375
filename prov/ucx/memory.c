/* Exposed memory and keys.  A packed key is the memory's id, then UCX's key. */
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "ucx.h"

struct weft_memory {
	uint64_t id;
	char *base;
	size_t length;
	unsigned int access;
	ucp_mem_h handle;
	UT_hash_handle hh;
};

static ucs_status_t map(struct weft_iface *iface, struct weft_memory *memory)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
			      UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_PROT |
			      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = memory->base,
		.length = memory->length,
		.prot = UCP_MEM_MAP_PROT_LOCAL_READ |
			UCP_MEM_MAP_PROT_REMOTE_READ,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};

	if (memory->access & (WEFT_ACCESS_WRITE | WEFT_ACCESS_ATOMIC))
		params.prot |= UCP_MEM_MAP_PROT_LOCAL_WRITE |
			       UCP_MEM_MAP_PROT_REMOTE_WRITE;
	return ucp_mem_map(iface->context, &params, &memory->handle);
}

static ucs_status_t pack_key(struct weft_iface *iface,
			     const struct weft_memory *memory,
			     struct weft_packed_key *packed)
{
	void *rkey;
	size_t length;
	ucs_status_t status =
		ucp_rkey_pack(iface->context, memory->handle, &rkey, &length);

	if (status != UCS_OK)
		return status;
	if (length <= sizeof(packed->data) - sizeof(memory->id)) {
		memcpy(packed->data, &memory->id, sizeof(memory->id));
		memcpy(packed->data + sizeof(memory->id), rkey, length);
		packed->length = sizeof(memory->id) + length;
	} else {
		status = UCS_ERR_BUFFER_TOO_SMALL;
	}
	ucp_rkey_buffer_release(rkey);
	return status;
}

static ucs_status_t enter(struct weft_iface *iface, struct weft_memory *memory)
{
	HASH_ADD(hh, iface->exposed, id, sizeof(memory->id), memory);
	return memory->hh.tbl ? UCS_OK : UCS_ERR_NO_MEMORY;
}

int ucx_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **result,
	       struct weft_packed_key *packed, char *why)
{
	struct weft_memory *memory = malloc(sizeof(*memory));
	ucs_status_t status = UCS_ERR_NO_MEMORY;

	ucx_log_forget();
	if (!memory)
		goto explain;
	*memory = (struct weft_memory){
		.id = ++iface->last_exposed,
		.base = base,
		.length = length,
		.access = access,
	};
	status = map(iface, memory);
	if (status != UCS_OK)
		goto free_memory;
	status = pack_key(iface, memory, packed);
	if (status == UCS_OK)
		status = enter(iface, memory);
	if (status != UCS_OK)
		goto unmap;
	*result = memory;
	return 0;

unmap:
	ucp_mem_unmap(iface->context, memory->handle);
free_memory:
	free(memory);
explain:
	return ucx_explain(status, "UCX cannot register the memory", why);
}

void ucx_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	HASH_DEL(iface->exposed, memory);
	ucp_mem_unmap(iface->context, memory->handle);
	free(memory);
}

void *ucx_memory_resolve(struct weft_iface *iface,
			 const struct ucx_bulk_header *transfer,
			 unsigned int access)
{
	struct weft_memory *memory;
	uint64_t offset;

	HASH_FIND(hh, iface->exposed, &transfer->memory, sizeof(memory->id),
		  memory);
	if (!memory || !(memory->access & access))
		return NULL;
	offset = transfer->address - (uintptr_t)memory->base;
	if (offset > memory->length ||
	    transfer->length > memory->length - offset)
		return NULL;
	return memory->base + offset;
}

int ucx_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **result)
{
	struct weft_key *key;
	ucs_status_t status;

	if (length <= sizeof(key->memory))
		return -FI_EINVAL;
	key = malloc(sizeof(*key));
	if (!key)
		return -FI_ENOMEM;
	memcpy(&key->memory, packed, sizeof(key->memory));
	status = ucp_ep_rkey_unpack(conn->ep,
				    (const char *)packed + sizeof(key->memory),
				    &key->rkey);
	if (status != UCS_OK) {
		free(key);
		return ucx_error_code(status);
	}
	*result = key;
	return 0;
}

void ucx_release(struct weft_iface *iface, struct weft_key *key)
{
	ucp_rkey_destroy(key->rkey);
	free(key);
}

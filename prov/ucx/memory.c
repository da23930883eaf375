/* Exposed memory and keys. */
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "ucx.h"

struct weft_memory {
	uint64_t id;
	char *base;
	size_t length;
	unsigned int access; /* 0 once revoked */
	ucp_mem_h handles[UCX_MAX_WORKERS];
	UT_hash_handle hh;
};

static ucs_status_t map(ucp_context_h context, const struct weft_memory *memory,
			ucp_mem_h *handle)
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
	return ucp_mem_map(context, &params, handle);
}

static ucs_status_t append_key(ucp_context_h context, ucp_mem_h handle,
			       struct weft_packed_key *packed)
{
	void *rkey;
	size_t length;
	ucs_status_t status = ucp_rkey_pack(context, handle, &rkey, &length);

	if (status != UCS_OK)
		return status;
	if (length <= sizeof(packed->data) - packed->length) {
		memcpy(packed->data + packed->length, rkey, length);
		packed->length += length;
	} else {
		status = UCS_ERR_BUFFER_TOO_SMALL;
	}
	ucp_rkey_buffer_release(rkey);
	return status;
}

static ucs_status_t map_and_pack(struct weft_iface *iface,
				 struct weft_memory *memory,
				 struct weft_packed_key *packed)
{
	struct ucx_packed_key head = {memory->id, sizeof(head), 0};
	bool atomic = memory->access & WEFT_ACCESS_ATOMIC;

	packed->length = sizeof(head);
	for (size_t i = 0; i < (atomic ? iface->worker_count : 1); i++) {
		ucp_context_h context = iface->workers[i].context;
		ucs_status_t status = map(context, memory, &memory->handles[i]);

		head.atomic_offset = atomic ? packed->length : 0;
		if (status == UCS_OK)
			status =
				append_key(context, memory->handles[i], packed);
		if (status != UCS_OK)
			return status;
	}
	memcpy(packed->data, &head, sizeof(head));
	return UCS_OK;
}

static void unmap_and_free(struct weft_iface *iface, struct weft_memory *memory)
{
	for (size_t i = 0; i < UCX_MAX_WORKERS && memory->handles[i]; i++)
		ucp_mem_unmap(iface->workers[i].context, memory->handles[i]);
	free(memory);
}

// NOLINTNEXTLINE(readability-function-size): uthash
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
	ucs_status_t status;

	ucx_log_forget();
	if (!memory)
		return ucx_explain(UCS_ERR_NO_MEMORY, "cannot expose memory",
				   why);
	*memory = (struct weft_memory){
		.id = ++iface->last_exposed,
		.base = base,
		.length = length,
		.access = access,
	};
	status = map_and_pack(iface, memory, packed);
	if (status == UCS_OK)
		status = enter(iface, memory);
	if (status != UCS_OK) {
		unmap_and_free(iface, memory);
		return ucx_explain(status, "UCX cannot register memory", why);
	}
	if (access & WEFT_ACCESS_ATOMIC) {
		ucx_use_atomics(iface);
		ucx_host->need_poll(iface->route);
	}
	*result = memory;
	return 0;
}

void ucx_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	HASH_DEL(iface->exposed, memory);
	unmap_and_free(iface, memory);
}

/* A device would break the connection over an access that it refuses. */
int ucx_revoke(struct weft_conn *conn, struct weft_memory *memory)
{
	const struct ucx_request *request;

	if (conn->lane == UCX_LANE_RDMA)
		return WEFT_RETRY;
	memory->access = 0;
	TAILQ_FOREACH(request, &conn->active, link)
		if (request->served == memory->id)
			return WEFT_RETRY;
	return WEFT_DONE;
}

// NOLINTNEXTLINE(readability-function-size): uthash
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
	const char *bytes = packed;
	struct ucx_packed_key head;
	struct weft_key *key;
	ucs_status_t status;

	if (length <= sizeof(head))
		return -FI_EINVAL;
	memcpy(&head, packed, sizeof(head));
	if (head.data_offset >= length || head.atomic_offset >= length)
		return -FI_EINVAL;
	key = calloc(1, sizeof(*key));
	if (!key)
		return -FI_ENOMEM;
	key->memory = head.memory;
	status = ucp_ep_rkey_unpack(conn->ep, bytes + head.data_offset,
				    &key->rkey);
	if (status == UCS_OK && head.atomic_offset)
		status = ucp_ep_rkey_unpack(conn->atomic_ep,
					    bytes + head.atomic_offset,
					    &key->atomic_rkey);
	if (status != UCS_OK) {
		ucx_release(conn->iface, key);
		return ucx_error_code(status);
	}
	*result = key;
	return 0;
}

void ucx_release(struct weft_iface *iface, struct weft_key *key)
{
	if (key->rkey)
		ucp_rkey_destroy(key->rkey);
	if (key->atomic_rkey)
		ucp_rkey_destroy(key->atomic_rkey);
	free(key);
}

/* Keys to a peer's memory. */
#include <stdlib.h>
#include <string.h>

#include "ucx.h"

int ucx_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **result)
{
	const char *bytes = packed;
	struct ucx_packed_key head;
	struct weft_key *key;
	ucs_status_t status = UCS_OK;

	if (length < sizeof(head))
		return -FI_EINVAL;
	memcpy(&head, packed, sizeof(head));
	if (head.data_offset >= length || head.atomic_offset >= length)
		return -FI_EINVAL;
	key = calloc(1, sizeof(*key));
	if (!key)
		return -FI_ENOMEM;
	key->memory = head.memory;
	key->is_registered = head.data_offset;
	key->conn = conn;
	LIST_INSERT_HEAD(&conn->keys, key, link);
	if (head.data_offset && conn->rma_lanes)
		status = ucp_ep_rkey_unpack(conn->ep, bytes + head.data_offset,
					    &key->rkey);
	if (status == UCS_OK && head.atomic_offset && conn->nic_atomics)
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

static void destroy_rkeys(struct weft_key *key)
{
	if (key->rkey)
		ucp_rkey_destroy(key->rkey);
	if (key->atomic_rkey)
		ucp_rkey_destroy(key->atomic_rkey);
	key->rkey = key->atomic_rkey = NULL;
}

static void detach(struct weft_key *key)
{
	if (key->conn)
		LIST_REMOVE(key, link);
	key->conn = NULL;
	ucx_flush_forget(key);
}

void ucx_release(struct weft_iface *iface, struct weft_key *key)
{
	detach(key);
	destroy_rkeys(key);
	free(key);
}

/* UCX wants an rkey destroyed before its endpoint, yet after its calls.  Only
 * closing the endpoint ends calls to a lost peer, so their keys wait. */
void ucx_keys_disconnect(struct weft_conn *conn)
{
	struct ucx_request *request;

	TAILQ_FOREACH(request, &conn->active, link)
		if (request->key)
			detach(request->key);
	while (!LIST_EMPTY(&conn->keys)) {
		destroy_rkeys(LIST_FIRST(&conn->keys));
		detach(LIST_FIRST(&conn->keys));
	}
}

/* Memory that peers may access.  A weft_memory is an ibv_mr, and a packed key
 * is its rkey. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "verbs.h"

void verbs_warn_of_pinning(struct weft_iface *iface, const char *why)
{
	if (!iface->warned_of_pinning)
		verbs_host->log(WEFT_LOG_WARN,
				"verbs: transfers will be slower: %s", why);
	iface->warned_of_pinning = true;
}

static unsigned int access_flags(const struct weft_iface *iface,
				 unsigned int access)
{
	unsigned int flags = 0;

	if (access & WEFT_ACCESS_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (access & WEFT_ACCESS_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (access & WEFT_ACCESS_ATOMIC &&
	    iface->port.device.atomic_cap != IBV_ATOMIC_NONE)
		flags |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
	return flags;
}

int verbs_expose(struct weft_iface *iface, void *base, size_t length,
		 unsigned int access, struct weft_memory **memory,
		 struct weft_packed_key *packed, char *why)
{
	struct ibv_mr *mr = ibv_reg_mr(iface->pd, base, length,
				       access_flags(iface, access));

	if (!mr) {
		int status = verbs_explain_errno(why, errno, "register memory");

		verbs_warn_of_pinning(iface, why);
		return status;
	}
	packed->length = sizeof(mr->rkey);
	memcpy(packed->data, &mr->rkey, sizeof(mr->rkey));
	*memory = (struct weft_memory *)mr;
	return 0;
}

void verbs_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	ibv_dereg_mr((struct ibv_mr *)memory);
}

int verbs_unpack(struct weft_conn *conn, const void *packed, size_t length,
		 struct weft_key **key)
{
	struct weft_key *unpacked;

	if (length != sizeof(unpacked->rkey))
		return -FI_EINVAL;
	unpacked = malloc(sizeof(*unpacked));
	if (!unpacked)
		return -FI_ENOMEM;
	memcpy(&unpacked->rkey, packed, length);
	*key = unpacked;
	return 0;
}

void verbs_release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}

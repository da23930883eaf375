/*
 * Protection domains.  Where UCX has an RDMA device, the endpoints of a domain
 * share their UCP contexts, so that one registration serves them all.
 */
#include <stdlib.h>

#include "common/descriptors.h"
#include "ucx.h"

/* UCX's older protocols take every buffer of a put or get for host memory. */
static bool moves_cuda(ucp_context_h context)
{
	ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

	return ucx_has_new_protocols() &&
	       ucp_context_query(context, &attr) == UCS_OK &&
	       attr.memory_types & (1U << UCS_MEMORY_TYPE_CUDA);
}

static int start(struct weft_pd *pd, char *why)
{
	int ret = ucx_devices_settle(&pd->devices, why);

	if (!ret)
		ret = ucx_context_open(&pd->devices, false, pd->contexts, why);
	if (ret)
		return ret;
	pd->resources = ucx_context_resources(pd->contexts[0]);
	if (!pd->resources.rdma_domains)
		return !pd->devices.rdma_only
			       ? 0
			       : weft_explain(why, -FI_ENODEV,
					      "UCX has no transport for %s",
					      pd->devices.ports);
	pd->zcopy_min = ucx_zcopy_min();
	pd->cuda = moves_cuda(pd->contexts[0]);
	/* In pages of its own: before Linux 5.12, a child lacks them. */
	pd->scratch = aligned_alloc(UCX_READ_BACK_MAX, UCX_READ_BACK_MAX);
	return pd->scratch
		       ? ucx_map(pd->contexts[0], pd->scratch,
				 UCX_READ_BACK_MAX, UCS_MEMORY_TYPE_HOST,
				 &pd->scratch_handle, why)
		       : ucx_explain(UCS_ERR_NO_MEMORY, "cannot open UCX", why);
}

int ucx_open_pd(struct weft_transport_info *info, struct weft_pd **result,
		char *why)
{
	struct ucx_devices devices = ucx_devices_for(info);
	struct weft_pd *pd;
	int ret;

	*result = NULL;
	if (!*devices.ports)
		return 0;
	if (weft_descriptors_are_scarce())
		return weft_explain(why, -FI_EMFILE,
				    "too few descriptors are left");
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return ucx_explain(UCS_ERR_NO_MEMORY, "cannot open UCX", why);
	pd->devices = devices;
	pd->devices.shared = true;
	pthread_mutex_init(&pd->setup_mutex, NULL);
	pthread_mutex_init(&pd->table_mutex, NULL);
	ucx_use_begin();
	ret = start(pd, why);
	if (ret || !pd->resources.rdma_domains) {
		ucx_close_pd(pd);
		return ret;
	}
	if (pd->cuda)
		info->flags |= WEFT_TRANSPORT_CUDA;
	/* Beside other transports, the CPU does every atomic. */
	if (info->by_default)
		info->atomic_widths = 0;
	*result = pd;
	return 0;
}

void ucx_close_pd(struct weft_pd *pd)
{
	if (pd->scratch_handle)
		ucp_mem_unmap(pd->contexts[0], pd->scratch_handle);
	for (size_t i = 0; i < UCX_MAX_WORKERS && !pd->has_stray_worker; i++)
		if (pd->contexts[i])
			ucp_cleanup(pd->contexts[i]);
	ucx_use_end(true);
	pthread_mutex_destroy(&pd->setup_mutex);
	pthread_mutex_destroy(&pd->table_mutex);
	free(pd->scratch);
	free(pd);
}

unsigned int ucx_pd_context_count(const struct weft_pd *pd, bool atomics)
{
	return 1 + (atomics && ucx_pd_has_nic_atomics(pd) &&
		    ucx_atomics_need_worker());
}

int ucx_pd_context(struct weft_pd *pd, size_t index, ucp_context_h *context,
		   char *why)
{
	int ret = 0;

	if (!index) {
		*context = pd->contexts[0];
		return 0;
	}
	pthread_mutex_lock(&pd->setup_mutex);
	if (!pd->contexts[index])
		ret = ucx_context_open(&pd->devices, true, &pd->contexts[index],
				       why);
	*context = pd->contexts[index];
	pthread_mutex_unlock(&pd->setup_mutex);
	return ret;
}

/* Opening the device for a domain, and saying what it can do. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "verbs.h"

enum {
	/* Below this, copying twice costs less than registering twice. */
	BULK_MIN = 64 << 10,
};

const struct weft_host *_Atomic verbs_core;

static void describe(const struct verbs_port *port,
		     struct weft_transport_info *info)
{
	info->flags = WEFT_TRANSPORT_GRANTS | WEFT_TRANSPORT_PINS |
		      WEFT_TRANSPORT_CUDA | WEFT_TRANSPORT_RAILS |
		      WEFT_TRANSPORT_ORDERED_PUT;
	info->bulk = WEFT_BULK_GET;
	info->max_frame = VERBS_MAX_FRAME;
	info->eager_limit = VERBS_EAGER_LIMIT;
	info->bulk_min = BULK_MIN;
	info->atomic_widths = info->atomic_ops = 0;
	if (port->device.atomic_cap != IBV_ATOMIC_NONE) {
		info->flags |= WEFT_TRANSPORT_ORDERED_ATOMICS;
		info->atomic_widths = sizeof(uint64_t);
		info->atomic_ops = 1 << WEFT_ATOMIC_CSWAP |
				   1 << WEFT_ATOMIC_ADD | 1 << WEFT_ATOMIC_READ;
	}
	if (port->device.atomic_cap == IBV_ATOMIC_GLOB)
		info->flags |= WEFT_TRANSPORT_COHERENT_ATOMICS;
	verbs_port_describe(port, info->detail, sizeof(info->detail));
}

static int open_port(struct verbs_settings *settings, struct verbs_port *port,
		     struct weft_transport_info *info, char *why)
{
	int status = verbs_settings_read(settings, why);

	if (status)
		return status;
	status = verbs_port_open(settings, info->rdma_ports, port, why);
	if (status)
		return status;
	status = verbs_settings_fit(settings, &port->device, why);
	if (status)
		verbs_port_close(port);
	else
		describe(port, info);
	return status;
}

int verbs_query(const struct weft_host *host, struct weft_transport_info *info,
		char *why)
{
	struct verbs_settings settings;
	struct verbs_port port;
	int status;

	verbs_core = host;
	status = open_port(&settings, &port, info, why);
	if (!status)
		verbs_port_close(&port);
	return status;
}

static uint32_t on_demand_support(struct ibv_context *context)
{
	struct ibv_device_attr_ex device;

	if (ibv_query_device_ex(context, NULL, &device) ||
	    !(device.odp_caps.general_caps & IBV_ODP_SUPPORT))
		return 0;
	return device.odp_caps.per_transport_caps.rc_odp_caps;
}

static int allocate(struct weft_pd *pd, char *why)
{
	if (fcntl(pd->port.context->async_fd, F_SETFL, O_NONBLOCK))
		return verbs_explain_errno(why, errno, "watch the device");
	pd->ibv = ibv_alloc_pd(pd->port.context);
	if (!pd->ibv)
		return verbs_explain_errno(why, errno,
					   "allocate a protection domain");
	pd->flush_word =
		verbs_map_registered(pd->ibv, 1, IBV_ACCESS_REMOTE_READ);
	if (pd->flush_word)
		pd->flush_sink = verbs_map_registered(pd->ibv, 1,
						      IBV_ACCESS_LOCAL_WRITE);
	if (!pd->flush_sink)
		return verbs_explain_errno(why, errno, "register buffers");
	return 0;
}

/* As much as allocate made. */
static void deallocate(struct weft_pd *pd)
{
	if (pd->flush_sink)
		verbs_unmap_registered(pd->flush_sink);
	if (pd->flush_word)
		verbs_unmap_registered(pd->flush_word);
	if (pd->ibv)
		ibv_dealloc_pd(pd->ibv);
}

int verbs_open_pd(struct weft_transport_info *info, struct weft_pd **out,
		  char *why)
{
	struct weft_pd *pd = calloc(1, sizeof(*pd));
	int status;

	if (!pd)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	status = open_port(&pd->settings, &pd->port, info, why);
	if (status)
		goto free_pd;
	status = allocate(pd, why);
	if (status)
		goto deallocate;
	pd->on_demand = on_demand_support(pd->port.context);
	pthread_mutex_init(&pd->mutex, NULL);
	pthread_mutex_init(&pd->loopback_mutex, NULL);
	*out = pd;
	return 0;

deallocate:
	deallocate(pd);
	verbs_port_close(&pd->port);
free_pd:
	free(pd);
	return status;
}

void verbs_close_pd(struct weft_pd *pd)
{
	verbs_loopback_close(&pd->loopback);
	pthread_mutex_destroy(&pd->loopback_mutex);
	pthread_mutex_destroy(&pd->mutex);
	deallocate(pd);
	verbs_port_close(&pd->port);
	free(pd);
}

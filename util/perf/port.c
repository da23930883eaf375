#include "port.h"

#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <weft/fi_ext_weft.h>

#include "guard.h"
#include "link.h"
#include "options.h"

#define API_VERSION FI_VERSION(1, 17)

void require(const char *call, ssize_t result)
{
	if (result < 0)
		fail("%s: %s", call, fi_strerror((int)-result));
}

static struct fi_info *query(const char *provider, uint64_t caps,
			     enum fi_threading threading, bool passive)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *info;
	int result;

	if (!hints)
		fail("out of memory");
	hints->caps = caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = threading;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_ENDPOINT;
	if (passive)
		hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->fabric_attr->prov_name = strdup(provider);
	result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);
	fi_freeinfo(hints);
	if (result == -FI_ENODATA)
		return NULL;
	require("fi_getinfo", result);
	return info;
}

struct fi_info *provider_find(const char *provider, uint64_t caps,
			      enum fi_threading threading)
{
	bool passive = options.passive && (caps & (FI_RMA | FI_ATOMIC));
	struct fi_info *info = NULL;

	if (caps & FI_RMA)
		info = query(provider, caps | FI_FENCE, threading, passive);
	if (!info)
		info = query(provider, caps, threading, passive);
	if (info)
		return info;
	info = query(provider, FI_TAGGED, FI_THREAD_UNSPEC, false);
	if (!info)
		fail("libfabric has no usable provider '%s' with tagged "
		     "messages; 'fi_info -l' lists those it has, "
		     "FI_PROVIDER_PATH adds to them, and FI_LOG_LEVEL=warn "
		     "says why one is refused",
		     provider);
	fi_freeinfo(info);
	return NULL;
}

/* The memory goes when the domain closes. */
static void use_allocator(struct site *site)
{
	struct fi_weft_domain_ops *ops;
	void *memory;

	if (strcmp(site->info->fabric_attr->prov_name, "weft") != 0)
		return;
	require("opening Weft's extensions",
		fi_open_ops(&site->domain->fid, FI_WEFT_DOMAIN_OPS, 0,
			    (void **)&ops, NULL));
	require("Weft's allocator",
		ops->alloc(site->domain, 2 * site->buffers.size, &memory));
	site->buffers = buffers_init(memory, site->buffers.size);
}

void site_open(struct site *site, const struct fi_info *info,
	       const struct buffers *buffers)
{
	*site = (struct site){.info = fi_dupinfo(info)};
	if (!site->info)
		fail("out of memory");
	require("fi_fabric",
		fi_fabric(site->info->fabric_attr, &site->fabric, NULL));
	require("fi_domain",
		fi_domain(site->fabric, site->info, &site->domain, NULL));
	if (buffers)
		site->buffers = *buffers;
	if (buffers && options.weft_memory)
		use_allocator(site);
}

void site_close(struct site *site)
{
	require("closing the domain", fi_close(&site->domain->fid));
	require("closing the fabric", fi_close(&site->fabric->fid));
	fi_freeinfo(site->info);
}

static void region_open(struct region *region, struct port *port, void *base)
{
	struct site *site = port->site;
	int mode = site->info->domain_attr->mr_mode;
	uint64_t access = FI_SEND | FI_RECV;

	if (site->info->caps & (FI_RMA | FI_ATOMIC))
		access |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	else if (!(mode & FI_MR_LOCAL))
		return;
	require("fi_mr_reg",
		fi_mr_reg(site->domain, base, site->buffers.size, access, 0,
			  ++site->next_key, 0, &region->mr, NULL));
	if (mode & FI_MR_ENDPOINT) {
		require("fi_mr_bind",
			fi_mr_bind(region->mr, &port->ep->fid, 0));
		require("fi_mr_enable", fi_mr_enable(region->mr));
	}
	region->desc = fi_mr_desc(region->mr);
}

void port_open(struct port *port, struct site *site)
{
	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_CONTEXT};
	struct fi_av_attr av = {.type = site->info->domain_attr->av_type};

	*port = (struct port){.site = site};
	require("fi_cq_open", fi_cq_open(site->domain, &cq, &port->cq, NULL));
	require("fi_av_open", fi_av_open(site->domain, &av, &port->av, NULL));
	require("fi_endpoint",
		fi_endpoint(site->domain, site->info, &port->ep, NULL));
	require("binding the completion queue",
		fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV));
	require("binding the address vector",
		fi_ep_bind(port->ep, &port->av->fid, 0));
	require("fi_enable", fi_enable(port->ep));
	if (site->buffers.size) {
		region_open(&port->source, port, site->buffers.source);
		region_open(&port->sink, port, site->buffers.sink);
	}
}

void port_close(struct port *port)
{
	require("closing the endpoint", fi_close(&port->ep->fid));
	if (port->source.mr) {
		require("closing a region", fi_close(&port->source.mr->fid));
		require("closing a region", fi_close(&port->sink.mr->fid));
	}
	require("closing the address vector", fi_close(&port->av->fid));
	require("closing the completion queue", fi_close(&port->cq->fid));
}

static struct remote_region describe(const struct site *site,
				     const struct region *region, void *base)
{
	bool by_address = site->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	return (struct remote_region){
		.address = by_address ? (uintptr_t)base : 0,
		.key = region->mr ? fi_mr_key(region->mr) : 0,
	};
}

struct remote port_introduce(struct port *port)
{
	const struct site *site = port->site;
	struct {
		char name[2048];
		struct remote remote;
	} mine = {0}, theirs;
	size_t length = sizeof(mine.name) - 1;

	require("fi_getname", fi_getname(&port->ep->fid, mine.name, &length));
	mine.remote.source =
		describe(site, &port->source, site->buffers.source);
	mine.remote.sink = describe(site, &port->sink, site->buffers.sink);
	link_swap(&mine, &theirs, sizeof(mine));
	theirs.name[sizeof(theirs.name) - 1] = '\0';
	if (fi_av_insert(port->av, theirs.name, 1, &theirs.remote.address, 0,
			 NULL) != 1)
		fail("fi_av_insert refused the other process's address");
	return theirs.remote;
}

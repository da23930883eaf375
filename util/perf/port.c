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

enum {
	NAME_SIZE = 2048,
	CONTEXT_BITS = 8,
};

void require(const char *call, ssize_t result)
{
	if (result < 0)
		fail("%s: %s", call, fi_strerror((int)-result));
}

static struct fi_info *query(const char *provider, struct needs needs)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *info;
	int result;

	if (!hints)
		fail("out of memory");
	hints->caps = needs.caps | (needs.contexts ? FI_NAMED_RX_CTX : 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = needs.connected ? FI_EP_MSG : FI_EP_RDM;
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt =
		needs.contexts;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = needs.threading;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_ENDPOINT;
	if (needs.automatic)
		hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->fabric_attr->prov_name = strdup(provider);
	result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);
	fi_freeinfo(hints);
	if (result == -FI_ENODATA)
		return NULL;
	require("fi_getinfo", result);
	return info;
}

/* RxM grants FI_PROGRESS_AUTO to all, but may move data unaided only for an
 * endpoint that has atomics. */
static struct fi_info *query_progressing(const char *provider,
					 struct needs needs)
{
	struct fi_info *info = query(provider, needs), *atomic;

	if (!info || !needs.automatic ||
	    !strstr(info->fabric_attr->prov_name, "ofi_rxm"))
		return info;
	needs.caps |= FI_ATOMIC;
	atomic = query(provider, needs);
	if (!atomic)
		return info;
	fi_freeinfo(info);
	return atomic;
}

struct fi_info *provider_find(const char *provider, struct needs needs)
{
	struct needs fenced = needs;
	struct fi_info *info = NULL;

	fenced.caps |= FI_FENCE;
	if (needs.caps & FI_RMA)
		info = query_progressing(provider, fenced);
	if (!info)
		info = query_progressing(provider, needs);
	if (info)
		return info;
	info = query(provider, (struct needs){.caps = FI_TAGGED});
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
	if (site->scalable) {
		require("closing the endpoint", fi_close(&site->scalable->fid));
		require("closing the address vector", fi_close(&site->av->fid));
	}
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

static struct fid_av *open_av(struct site *site, int context_bits)
{
	struct fi_av_attr attr = {.type = site->info->domain_attr->av_type,
				  .rx_ctx_bits = context_bits};
	struct fid_av *av;

	require("fi_av_open", fi_av_open(site->domain, &attr, &av, NULL));
	return av;
}

static void enable(struct port *port, struct fid_ep *ep, uint64_t directions)
{
	require("binding the completion queue",
		fi_ep_bind(ep, &port->cq->fid, directions));
	require("fi_enable", fi_enable(ep));
}

/* `other` is its address vector or its event queue. */
static void open_endpoint(struct port *port, struct fi_info *info,
			  struct fid *other)
{
	require("fi_endpoint",
		fi_endpoint(port->site->domain, info, &port->ep, NULL));
	require("fi_ep_bind", fi_ep_bind(port->ep, other, 0));
	enable(port, port->ep, FI_TRANSMIT | FI_RECV);
	port->receiver = port->ep;
}

static void open_contexts(struct port *port, struct site *site)
{
	if (!site->scalable) {
		site->av = open_av(site, CONTEXT_BITS);
		require("fi_scalable_ep",
			fi_scalable_ep(site->domain, site->info,
				       &site->scalable, NULL));
		require("binding the address vector",
			fi_scalable_ep_bind(site->scalable, &site->av->fid, 0));
		require("fi_enable", fi_enable(site->scalable));
	}
	port->av = site->av;
	port->context = site->contexts_open++;
	require("fi_rx_context", fi_rx_context(site->scalable, port->context,
					       NULL, &port->receiver, NULL));
	require("fi_tx_context", fi_tx_context(site->scalable, port->context,
					       NULL, &port->ep, NULL));
	enable(port, port->receiver, FI_RECV);
	enable(port, port->ep, FI_TRANSMIT);
}

static struct fi_info *await_event(struct fid_eq *eq, uint32_t wanted)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	require("connecting",
		fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0));
	if (event != wanted)
		fail("connecting: event %u came in place of %u", event, wanted);
	return entry.info;
}

/* The leader listens. */
static void open_connection(struct port *port, struct site *site)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	char name[NAME_SIZE] = "";
	size_t length = sizeof(name) - 1;
	struct fid_pep *pep = NULL;

	require("fi_eq_open", fi_eq_open(site->fabric, &attr, &port->eq, NULL));
	if (leader) {
		require("fi_passive_ep",
			fi_passive_ep(site->fabric, site->info, &pep, NULL));
		require("fi_pep_bind", fi_pep_bind(pep, &port->eq->fid, 0));
		require("fi_listen", fi_listen(pep));
		require("fi_getname", fi_getname(&pep->fid, name, &length));
	}
	link_share(name, sizeof(name));
	if (pep) {
		struct fi_info *request = await_event(port->eq, FI_CONNREQ);

		open_endpoint(port, request, &port->eq->fid);
		require("fi_accept", fi_accept(port->ep, NULL, 0));
		fi_freeinfo(request);
	} else {
		open_endpoint(port, site->info, &port->eq->fid);
		require("fi_connect", fi_connect(port->ep, name, NULL, 0));
	}
	await_event(port->eq, FI_CONNECTED);
	if (pep)
		require("closing the passive endpoint", fi_close(&pep->fid));
}

void port_open(struct port *port, struct site *site)
{
	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_CONTEXT};

	*port = (struct port){.site = site};
	require("fi_cq_open", fi_cq_open(site->domain, &cq, &port->cq, NULL));
	if (site->info->ep_attr->type == FI_EP_MSG) {
		open_connection(port, site);
	} else if (site->info->caps & FI_NAMED_RX_CTX &&
		   site->info->ep_attr->rx_ctx_cnt > 1) {
		open_contexts(port, site);
	} else {
		port->av = open_av(site, 0);
		open_endpoint(port, site->info, &port->av->fid);
	}
	if (site->buffers.size) {
		region_open(&port->source, port, site->buffers.source);
		region_open(&port->sink, port, site->buffers.sink);
	}
}

void port_close(struct port *port)
{
	if (port->receiver != port->ep)
		require("closing a context", fi_close(&port->receiver->fid));
	require("closing the endpoint", fi_close(&port->ep->fid));
	if (port->source.mr) {
		require("closing a region", fi_close(&port->source.mr->fid));
		require("closing a region", fi_close(&port->sink.mr->fid));
	}
	if (port->eq)
		require("closing the event queue", fi_close(&port->eq->fid));
	else if (!port->site->scalable)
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
		char name[NAME_SIZE];
		struct remote remote;
	} mine = {0}, theirs;
	size_t length = sizeof(mine.name) - 1;
	struct fid_ep *named = site->scalable ? site->scalable : port->ep;

	require("fi_getname", fi_getname(&named->fid, mine.name, &length));
	mine.remote.source =
		describe(site, &port->source, site->buffers.source);
	mine.remote.sink = describe(site, &port->sink, site->buffers.sink);
	link_swap(&mine, &theirs, sizeof(mine));
	theirs.name[sizeof(theirs.name) - 1] = '\0';
	if (port->av && fi_av_insert(port->av, theirs.name, 1,
				     &theirs.remote.address, 0, NULL) != 1)
		fail("fi_av_insert refused the other process's address");
	if (site->scalable)
		theirs.remote.address = fi_rx_addr(theirs.remote.address,
						   port->context, CONTEXT_BITS);
	return theirs.remote;
}

/* Reaching weft/fi_ext_weft.h from a case. */
#ifndef CONFORMANCE_EXTENSION_H
#define CONFORMANCE_EXTENSION_H

#include <string.h>

#include <weft/fi_ext_weft.h>

#include "common.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

static inline struct fi_weft_domain_ops *domain_ops(struct node *node)
{
	struct fi_weft_domain_ops *ops;

	OK(fi_open_ops(&node->domain->fid, FI_WEFT_DOMAIN_OPS, 0, (void **)&ops,
		       NULL));
	return ops;
}

static inline struct fi_weft_ep_ops *ep_ops(struct node *node)
{
	struct fi_weft_ep_ops *ops;

	OK(fi_open_ops(&node->ep->fid, FI_WEFT_EP_OPS, 0, (void **)&ops, NULL));
	return ops;
}

/* Connects, and names the transport. */
static inline const char *route_to(struct node *node, int rank)
{
	const char *name;

	OK(ep_ops(node)->connect(node->ep, node->peer[rank]));
	OK(ep_ops(node)->route(node->ep, node->peer[rank], &name));
	return name;
}

/* The counts of the transport that reaches `rank`. */
static inline struct fi_weft_stats counts_to(struct node *node, int rank)
{
	struct fi_weft_stats stats = {.size = sizeof(stats)};
	const char *name = route_to(node, rank);

	for (size_t i = 0; strcmp(stats.transport, name) != 0; i++)
		OK(ep_ops(node)->stats(node->ep, i, &stats));
	return stats;
}

#endif

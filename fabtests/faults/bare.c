#include "bare.h"

#include <stdio.h>

static int find_provider(struct node *node, const char *service)
{
	struct fi_info *hints = fi_allocinfo();
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV |
		      node->config.caps;
	hints->domain_attr->mr_mode = node->config.mr_mode;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = node->config.threading;
	hints->domain_attr->data_progress = node->config.progress;
	ret = fi_getinfo(NODE_API, service ? "127.0.0.1" : NULL, service,
			 service ? FI_SOURCE : 0, hints, &node->info);
	fi_freeinfo(hints);
	return ret;
}

int bare_open(struct node *node, const char *service)
{
	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_TAGGED,
				.wait_obj = node->config.wait};
	struct fi_av_attr av = {0};
	int ret;

	*node = (struct node){.config = node->config};
	ret = find_provider(node, service);
	if (!ret)
		ret = fi_fabric(node->info->fabric_attr, &node->fabric, NULL);
	if (!ret)
		ret = fi_domain(node->fabric, node->info, &node->domain, NULL);
	if (!ret)
		ret = fi_av_open(node->domain, &av, &node->av, NULL);
	if (!ret)
		ret = fi_cq_open(node->domain, &cq, &node->tx, NULL);
	if (!ret)
		ret = fi_endpoint(node->domain, node->info, &node->ep, NULL);
	if (!ret)
		ret = fi_ep_bind(node->ep, &node->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(node->ep, &node->tx->fid,
				 FI_TRANSMIT | FI_RECV);
	node->rx = node->tx;
	return ret ? ret : fi_enable(node->ep);
}

int bare_close(struct node *node)
{
	/* Every object begins with its fid. */
	void *objects[] = {node->ep, node->tx, node->av, node->domain,
			   node->fabric};
	int ret = 0;

	for (size_t i = 0; !ret && i < sizeof(objects) / sizeof(*objects); i++)
		if (objects[i])
			ret = fi_close(objects[i]);
	fi_freeinfo(node->info);
	return ret;
}

bool bare_poll(struct node *node, struct completion *completion)
{
	struct fi_cq_err_entry *entry = &completion->entry;
	ssize_t count;

	*entry = (struct fi_cq_err_entry){0};
	count = fi_cq_read(node->tx, entry, 1);
	if (count != -FI_EAVAIL)
		return count == 1;
	if (fi_cq_readerr(node->tx, entry, 0) != 1)
		return false;
	snprintf(completion->text, sizeof(completion->text), "%s",
		 fi_cq_strerror(node->tx, entry->prov_errno, entry->err_data,
				NULL, 0));
	return true;
}

#include "internal.h"

struct listener *listener_start(int server, const struct node_config *config)
{
	struct listener *listener = test_alloc(sizeof(*listener));
	struct node_config own = *config;
	struct node_name *name = &listener->name, all[JOB_MAX];
	struct node *node;

	own.type = FI_EP_MSG;
	own.bare = true;
	if (job_rank != server)
		own.host = own.service = NULL;
	node = listener->node = node_open(&own);
	if (job_rank == server) {
		OK(fi_passive_ep(node->fabric, node->info, &listener->pep,
				 NULL));
		test_own(&listener->pep->fid);
		OK(fi_pep_bind(listener->pep, &node->eq->fid, 0));
		OK(fi_listen(listener->pep));
		name->length = sizeof(name->bytes);
		OK(fi_getname(&listener->pep->fid, name->bytes, &name->length));
	}
	job_gather(name, sizeof(*name), all);
	*name = all[server];
	return listener;
}

struct node *listener_node(const struct listener *listener,
			   struct fi_info *request)
{
	struct node_config config = listener->node->config;

	config.bare = false;
	config.domain_of = listener->node;
	config.info = request ? request : listener->node->info;
	return node_open(&config);
}

static struct node *await_connection(struct node *node)
{
	CHECK(event_expect(node, FI_CONNECTED).fid == &node->ep->fid);
	return node;
}

struct node *listener_accept(const struct listener *listener)
{
	struct event request = event_expect(listener->node, FI_CONNREQ);
	struct node *node = listener_node(listener, request.info);

	CHECK(request.fid == &listener->pep->fid);
	OK(fi_accept(node->ep, NULL, 0));
	return await_connection(node);
}

struct node *listener_connect(const struct listener *listener)
{
	struct node *node = listener_node(listener, NULL);

	OK(fi_connect(node->ep, listener->name.bytes, NULL, 0));
	return await_connection(node);
}

struct node *connection_start(const struct node_config *config)
{
	struct listener *listener = listener_start(0, config);

	return job_rank ? listener_connect(listener)
			: listener_accept(listener);
}

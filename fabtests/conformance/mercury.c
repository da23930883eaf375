/*
 * Mercury's calls, in its order.  libfabric reads the environment once, so each
 * case needs processes of its own.
 */
#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

#define MERCURY(title)                                                         \
	TEST(libraries, mercury_##title, 2, .weft_only = true, .fatal = true)

enum {
	SERVER,
	CLIENT,
	REQUEST_MAX = 4096,
};

/* It finds its interface's address, and keeps only an entry of its provider
 * whose domain has that interface's name. */
static struct fi_info *ask(const char *provider, uint32_t protocol)
{
	struct fi_info *hints = node_hints(&(struct node_config){
		.caps = FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV |
			FI_MULTI_RECV,
		.addr_format = FI_SOCKADDR_IN,
		.tx_op_flags = FI_INJECT_COMPLETE,
		.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
			   FI_MR_LOCAL | FI_MR_ENDPOINT,
		.progress = FI_PROGRESS_MANUAL});
	struct sockaddr_in *source = calloc(1, sizeof(*source));
	struct fi_info *info;

	CHECK(source);
	source->sin_family = AF_INET;
	source->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	hints->src_addr = source;
	hints->src_addrlen = sizeof(*source);
	hints->mode = FI_ASYNC_IOV | FI_CONTEXT;
	hints->fabric_attr->prov_name = strdup(provider);
	hints->ep_attr->protocol = protocol;
	OK(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info));
	test_own_info(info);
	while (info && strcmp(info->domain_attr->name, "lo") != 0)
		info = info->next;
	CHECK(info && !strcmp(info->fabric_attr->prov_name, provider));
	CHECK(!strcmp(info->fabric_attr->name, "weft"));
	EQUAL(info->ep_attr->protocol, protocol);
	return info;
}

static struct node *start(const char *provider, uint32_t protocol)
{
	struct node *node;

	unsetenv("FI_PROVIDER");
	setenv("FI_WEFT_PROVIDER_NAME", provider, 1);
	node = OPEN(.info = ask(provider, protocol), .one_cq = true,
		    .wait = FI_WAIT_FD, .disabled = true);
	OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(size_t){REQUEST_MAX}, sizeof(size_t)));
	OK(fi_enable(node->ep));
	return node;
}

/* A request carries the client's address, and the tag of the response. */
static void call(struct node *node)
{
	struct node_name mine = node_name(node), all[JOB_MAX], caller;
	struct fi_cq_err_entry request;
	struct op *response;

	EQUAL(mine.length, sizeof(struct sockaddr_in));
	job_gather(&mine, sizeof(mine), all);
	if (job_rank == CLIENT) {
		node->peer[SERVER] = node_insert(node, &all[SERVER]);
		response = POST(node, OP_TRECV, .directed = true, .tag = 9,
				.buf = buffer_new(SMALL + GUARD), .len = SMALL);
		RUN(node, OP_SEND, FORM_DATA, .data = 9, .len = mine.length,
		    .buf = buffer_copy_of(mine.bytes, mine.length));
		expect_pattern(response, 9, SMALL);
		return;
	}
	POST(node, OP_RECV, .flags = FI_MULTI_RECV, .buf = buffer_new(LARGE),
	     .len = LARGE);
	request = completion_next(node, node->rx).entry;
	OK(request.err);
	buffer_load(request.buf, caller.bytes, request.len);
	node->peer[CLIENT] = node_insert(node, &caller);
	WAIT(send_pattern(node, OP_TSEND, CLIENT, request.data, SMALL));
}

MERCURY(as_tcp)
{
	call(start("tcp", FI_PROTO_XNET));
	job_barrier();
}

/* The name that it takes for tcp before libfabric 1.18. */
MERCURY(as_tcp_under_rxm)
{
	call(start("tcp;ofi_rxm", FI_PROTO_RXM));
	job_barrier();
}

/* It gives up on a call by cancelling both halves, and then waits for ever for
 * any that does not end with FI_ECANCELED. */
MERCURY(outlives_its_server)
{
	struct node *node = start("tcp", FI_PROTO_XNET);
	struct op *halves[2];

	call(node);
	job_barrier();
	if (job_rank == SERVER) {
		job_excuse(SERVER);
		OK(raise(SIGKILL));
	}
	node->expects_loss = true;
	job_barrier();
	CHECK(op_status(POST(node, OP_TRECV, .directed = true)));
	halves[0] = POST(node, OP_TRECV, .directed = true);
	halves[1] = POST(node, OP_SEND, FORM_DATA, .buf = buffer_new(LARGE),
			 .len = LARGE);
	node_linger(node, SETTLE);
	for (int i = 0; i < 2; i++)
		op_cancel(halves[i]);
	for (int i = 0; i < 2; i++)
		EQUAL(op_status(halves[i]), FI_ECANCELED);
}

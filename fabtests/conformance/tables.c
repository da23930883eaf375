/* Every slot of every table is filled, and what is not offered says so. */
#include <string.h>

#include <rdma/fi_collective.h>

#include "common.h"

/* A table is its size, then function pointers. */
static void check_table(const char *name, const void *table, size_t least)
{
	size_t size;

	test_note("%s", name);
	CHECK(table);
	memcpy(&size, table, sizeof(size));
	CHECK(size >= least);
	for (size_t at = sizeof(size); at < size; at += sizeof(void *)) {
		void *slot;

		memcpy(&slot, (const char *)table + at, sizeof(slot));
		if (!slot)
			test_fail("slot %zu is empty", at / sizeof(slot));
	}
}

#define TABLE(table) check_table(#table, table, sizeof(*(table)))

static void check_tables(uint64_t caps)
{
	struct node *node = OPEN(.caps = caps);
	struct fid_cntr *counter = node_new_counter(node);
	struct fid_mr *mr = region_register(node, buffer_new(8), 8, 0)->mr;
	struct fid_eq *eq;

	OK(fi_eq_open(node->fabric, &(struct fi_eq_attr){0}, &eq, NULL));
	test_own(&eq->fid);
	struct fid *fids[] = {&node->fabric->fid, &node->domain->fid,
			      &node->av->fid,	  &node->tx->fid,
			      &node->ep->fid,	  &counter->fid,
			      &mr->fid,		  &eq->fid};

	for (size_t i = 0; i < COUNT_OF(fids); i++) {
		void *ops;

		TABLE(fids[i]->ops);
		RETURNS(fi_control(fids[i], 999, &ops), -FI_ENOSYS);
		RETURNS(fi_open_ops(fids[i], "no such", 0, &ops, NULL),
			-FI_ENOSYS);
		RETURNS(fi_set_ops(fids[i], "no such", 0, &ops, NULL),
			-FI_ENOSYS);
	}
	TABLE(node->fabric->ops);
	TABLE(node->domain->ops);
	TABLE(node->domain->mr);
	TABLE(node->av->ops);
	TABLE(node->tx->ops);
	TABLE(counter->ops);
	TABLE(eq->ops);
	TABLE(node->ep->ops);
	TABLE(node->ep->cm);
	TABLE(node->ep->msg);
	TABLE(node->ep->tagged);
	TABLE(node->ep->rma);
	TABLE(node->ep->atomic);
	TABLE(node->ep->collective);
}

TEST(tables, filled, 1, .weft_only = true)
{
	check_tables(FI_MSG);
	check_tables(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC);
}

#define ABSENT(call) RETURNS(call, -FI_ENOSYS)

TEST(tables, not_offered, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG);
	struct fid_wait *wait;
	struct fid_poll *poll;
	struct fid_ep *ep;
	struct fid_mc *group;
	char name[NODE_NAME_SIZE] = {0};
	size_t length = sizeof(name);

	ABSENT(fi_wait_open(node->fabric, &(struct fi_wait_attr){0}, &wait));
	ABSENT(fi_poll_open(node->domain, &(struct fi_poll_attr){0}, &poll));
	/* Those of other kinds of endpoint. */
	RETURNS(fi_tx_context(node->ep, 0, NULL, &ep, NULL), -FI_EOPNOTSUPP);
	RETURNS(fi_rx_context(node->ep, 0, NULL, &ep, NULL), -FI_EOPNOTSUPP);
	ABSENT(fi_getpeer(node->ep, name, &length));
	ABSENT(fi_connect(node->ep, name, NULL, 0));
	ABSENT(fi_accept(node->ep, NULL, 0));
	ABSENT(fi_shutdown(node->ep, 0));
	ABSENT(fi_join(node->ep, name, 0, &group, NULL));
	ABSENT(fi_barrier(node->ep, 0, NULL));
	ABSENT(fi_broadcast(node->ep, name, 1, NULL, 0, 0, FI_UINT8, 0, NULL));
}

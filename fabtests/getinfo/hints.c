/* Every attribute: granted up to its limit, and refused beyond with a reason.
 */
#include <stdio.h>
#include <string.h>

#include "ask.h"

static const char *beyond(const char *field, size_t limit)
{
	static char text[256];

	snprintf(text, sizeof(text),
		 "cannot offer %s: asked %zu, offered at most %zu", field,
		 limit + 1, limit);
	return text;
}

#define ECHOED(field, value) EQUAL(GRANTED(WITH(field, value))->field, value)
#define UP_TO(field, limit)                                                    \
	(ECHOED(field, limit),                                                 \
	 REFUSED(beyond(#field, limit), WITH(field, (limit) + 1)))
/* The answer to no hints states the limit. */
#define LIMIT(field, limit)                                                    \
	(EQUAL(GRANTED(NULL)->field, limit), UP_TO(field, limit))

/* Here it states what is usual, and more is granted. */
#define USUAL(field, usual)                                                    \
	(EQUAL(GRANTED(NULL)->field, usual), ECHOED(field, (usual) + 1))

TEST(hints, context_limits, 1)
{
	LIMIT(tx_attr->inject_size, 4096);
	LIMIT(tx_attr->iov_limit, 4);
	LIMIT(tx_attr->rma_iov_limit, 4);
	LIMIT(rx_attr->iov_limit, 4);
	UP_TO(tx_attr->size, 1 << 24);
	UP_TO(rx_attr->size, 1 << 24);
	ECHOED(tx_attr->size, 7);
	EQUAL(GRANTED(NULL)->tx_attr->size, 16384);
	EQUAL(GRANTED(WITH(tx_attr->inject_size, 16))->tx_attr->inject_size,
	      4096);
}

TEST(hints, endpoint_limits, 1)
{
	LIMIT(ep_attr->protocol_version, 3);
	LIMIT(ep_attr->max_msg_size, (size_t)PTRDIFF_MAX);
	USUAL(ep_attr->max_order_raw_size, MIB);
	USUAL(ep_attr->max_order_war_size, MIB);
	USUAL(ep_attr->max_order_waw_size, MIB);
	EQUAL(GRANTED(NULL)->ep_attr->tx_ctx_cnt, 1);
	EQUAL(GRANTED(NULL)->ep_attr->rx_ctx_cnt, 1);
	UP_TO(ep_attr->tx_ctx_cnt, 64);
	UP_TO(ep_attr->rx_ctx_cnt, 64);
	ECHOED(ep_attr->tx_ctx_cnt, FI_SHARED_CONTEXT);
	ECHOED(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
}

TEST(hints, domain_limits, 1)
{
	EQUAL(GRANTED(NULL)->domain_attr->mr_key_size, 8);
	EQUAL(GRANTED(WITH(domain_attr->mr_key_size, 9))
		      ->domain_attr->mr_key_size,
	      8);
	LIMIT(domain_attr->cq_data_size, 8);
	USUAL(domain_attr->cq_cnt, 65536);
	USUAL(domain_attr->ep_cnt, 65536);
	USUAL(domain_attr->tx_ctx_cnt, 65536);
	USUAL(domain_attr->rx_ctx_cnt, 65536);
	USUAL(domain_attr->cntr_cnt, 65536);
	LIMIT(domain_attr->max_ep_tx_ctx, 64);
	LIMIT(domain_attr->max_ep_rx_ctx, 64);
	LIMIT(domain_attr->max_ep_stx_ctx, 65536);
	LIMIT(domain_attr->max_ep_srx_ctx, 65536);
	LIMIT(domain_attr->mr_iov_limit, 4);
	LIMIT(domain_attr->max_err_data, 512);
	LIMIT(domain_attr->mr_cnt, 1 << 24);
}

TEST(hints, models, 1)
{
	const struct fi_domain_attr *usual = GRANTED(NULL)->domain_attr;

	EQUAL(usual->threading, FI_THREAD_SAFE);
	EQUAL(usual->data_progress, FI_PROGRESS_AUTO);
	EQUAL(usual->control_progress, FI_PROGRESS_AUTO);
	EQUAL(usual->resource_mgmt, FI_RM_ENABLED);
	for (int level = FI_THREAD_SAFE; level <= FI_THREAD_ENDPOINT; level++)
		ECHOED(domain_attr->threading, level);
	for (int value = 1; value <= 2; value++) {
		ECHOED(domain_attr->data_progress, value);
		ECHOED(domain_attr->control_progress, value);
		ECHOED(domain_attr->resource_mgmt, value);
		ECHOED(domain_attr->av_type, value);
	}
	REFUSED("domain_attr->threading", WITH(domain_attr->threading, 6));
	REFUSED("domain_attr->data_progress",
		WITH(domain_attr->data_progress, 4));
	REFUSED("domain_attr->control_progress",
		WITH(domain_attr->control_progress, 3), FI_VERSION(1, 17));
	REFUSED("domain_attr->resource_mgmt",
		WITH(domain_attr->resource_mgmt, 3));
	REFUSED("domain_attr->av_type", WITH(domain_attr->av_type, 3));
}

#define BITS(field, allowed)                                                   \
	for (uint64_t bit = 1; bit; bit <<= 1) {                               \
		if (bit & (allowed))                                           \
			CHECK(GRANTED(WITH(field, bit))->field &bit);          \
		else                                                           \
			REFUSED("offer " #field ": asked", WITH(field, bit));  \
	}

TEST(hints, orders, 1)
{
	const uint64_t orders = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR |
				FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |
				FI_ORDER_ATOMIC_WAW;
	const uint64_t on_request = FI_ORDER_STRICT | FI_ORDER_RMA_RAR |
				    FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR |
				    FI_ORDER_RMA_WAW;

	EQUAL(GRANTED(NULL)->tx_attr->msg_order, orders);
	BITS(tx_attr->msg_order, orders | on_request)
	BITS(rx_attr->msg_order, orders | on_request)
	BITS(tx_attr->comp_order, 0)
	BITS(rx_attr->comp_order, 0)
	EQUAL(GRANTED(WITH(tx_attr->msg_order, FI_ORDER_RAW))
		      ->ep_attr->max_order_raw_size,
	      PTRDIFF_MAX);
}

TEST(hints, operation_flags, 1)
{
	BITS(tx_attr->op_flags, FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
					FI_TRANSMIT_COMPLETE |
					FI_DELIVERY_COMPLETE |
					FI_MATCH_COMPLETE)
	BITS(rx_attr->op_flags, FI_COMPLETION | FI_MULTI_RECV)
	EQUAL(GRANTED(NULL)->tx_attr->op_flags, 0);
	EQUAL(GRANTED(NULL)->rx_attr->op_flags, 0);
}

TEST(hints, endpoint_kind, 1)
{
	const struct fi_ep_attr *usual = GRANTED(NULL)->ep_attr;
	struct fid passive = {.fclass = FI_CLASS_PEP};
	struct fi_info *hints = WITH(handle, &passive);

	EQUAL(usual->type, FI_EP_RDM);
	EQUAL(usual->mem_tag_format >> 63, 1);
	ECHOED(ep_attr->protocol, usual->protocol);
	ECHOED(ep_attr->mem_tag_format, 0x30ff);
	ECHOED(tx_attr->tclass, FI_TC_LOW_LATENCY);
	ECHOED(domain_attr->tclass, FI_TC_BULK_DATA);
	ECHOED(rx_attr->total_buffered_recv, 4096);
	ECHOED(ep_attr->type, FI_EP_MSG);
	ECHOED(ep_attr->type, FI_EP_DGRAM);
	REFUSED("offered FI_EP_RDM, FI_EP_MSG or FI_EP_DGRAM",
		WITH(ep_attr->type, 4));
	REFUSED("ep_attr->protocol: asked FI_PROTO_UDP",
		WITH(ep_attr->protocol, FI_PROTO_UDP));
	CHECK(GRANTED(hints)->handle == &passive);
	hints->ep_attr->type = FI_EP_RDM;
	REFUSED("cannot offer handle", hints);
	hints->handle = NULL;
}

/* The types in the answer, in order, as the digits of a number. */
static int types_of(const struct fi_info *info)
{
	int types = 0;

	for (; info; info = info->next)
		if (types % 10 != (int)info->ep_attr->type)
			types = 10 * types + (int)info->ep_attr->type;
	return types;
}

TEST(hints, types_that_suit, 1)
{
	struct fi_info *hints = WITH(ep_attr->type, FI_EP_DGRAM);

	EQUAL(types_of(GRANTED(NULL)),
	      100 * FI_EP_RDM + 10 * FI_EP_MSG + FI_EP_DGRAM);
	EQUAL(types_of(GRANTED(WITH(caps, FI_RMA))),
	      10 * FI_EP_RDM + FI_EP_MSG);
	EQUAL(types_of(GRANTED(WITH(caps, FI_COLLECTIVE))), FI_EP_RDM);
	EQUAL(types_of(GRANTED(WITH(ep_attr->tx_ctx_cnt, 2))),
	      10 * FI_EP_RDM + FI_EP_DGRAM);
	EQUAL(GRANTED(hints)->ep_attr->max_msg_size, 4096);
	hints->caps = FI_RMA;
	REFUSED("caps: asked FI_RMA", hints);
}

TEST(hints, names, 1)
{
	GRANTED(WITH(fabric_attr->name, strdup("weft")));
	GRANTED(WITH(domain_attr->name, strdup("weft")));
	REFUSED("fabric_attr->name: asked mlx%s, offered weft",
		WITH(fabric_attr->name, strdup("mlx%s")));
	REFUSED("domain_attr->name: asked eth0, offered weft",
		WITH(domain_attr->name, strdup("eth0")));
}

TEST(hints, open_instances, 1)
{
	struct fi_info *info = GRANTED(NULL);
	struct fid_fabric foreign_fabric = {0};
	struct fid_domain foreign_domain = {0};

	CHECK(!info->fabric_attr->fabric && !info->domain_attr->domain);
	struct node *first = OPEN(.caps = FI_MSG);
	struct node *second = OPEN(.caps = FI_MSG);

	info = GRANTED(NULL);
	CHECK(info->fabric_attr->fabric == first->fabric);
	CHECK(info->domain_attr->domain == first->domain);
	ECHOED(fabric_attr->fabric, second->fabric);
	ECHOED(domain_attr->domain, second->domain);
	REFUSED("fabric_attr->fabric",
		WITH(fabric_attr->fabric, &foreign_fabric));
	REFUSED("domain_attr->domain",
		WITH(domain_attr->domain, &foreign_domain));
}

TEST(hints, authorisation_keys, 1)
{
	struct fi_info *hints = WITH(ep_attr->auth_key_size, 4), *info;

	hints->ep_attr->auth_key = (uint8_t *)strdup("ours");
	hints->domain_attr->auth_key = (uint8_t *)strdup("usual");
	hints->domain_attr->auth_key_size = 5;
	info = GRANTED(hints);
	EQUAL(info->ep_attr->auth_key_size, 4);
	EQUAL(info->domain_attr->auth_key_size, 5);
	CHECK(!memcmp(info->ep_attr->auth_key, "ours", 4));
	CHECK(!memcmp(info->domain_attr->auth_key, "usual", 5));
	exercise(info);
	REFUSED(beyond("ep_attr->auth_key_size", 64),
		WITH(ep_attr->auth_key_size, 65));
	REFUSED(beyond("domain_attr->auth_key_size", 64),
		WITH(domain_attr->auth_key_size, 65));
}

TEST(hints, every_refusal_is_logged, 1)
{
	struct fi_info *hints = WITH(caps, FI_MULTICAST);

	hints->tx_attr->inject_size = 5000;
	hints->domain_attr->cq_data_size = 16;
	REFUSED("FI_MULTICAST", hints);
	CHECK(logged("inject_size: asked 5000"));
	CHECK(logged("cq_data_size: asked 16"));
}

TEST(hints, absent_attributes, 1)
{
	struct fi_info bare = {.caps = FI_TAGGED};

	exercise(GRANTED(&bare));
}

TEST(hints, answers_are_good_hints, 1)
{
	struct fi_info *first = GRANTED(NULL), *second = GRANTED(first);
	char before[8192], after[8192];

	fi_tostr_r(before, sizeof(before), first, FI_TYPE_INFO);
	fi_tostr_r(after, sizeof(after), second, FI_TYPE_INFO);
	CHECK(!strcmp(before, after));
}

TEST(hints, every_version, 1)
{
	for (uint32_t version = FI_VERSION(1, 0); version <= fi_version();) {
		test_note("API %u.%u", FI_MAJOR(version), FI_MINOR(version));
		exercise(GRANTED(WITH(caps, FI_TAGGED | FI_RMA), version));
		version = version == FI_VERSION(1, 22) ? FI_VERSION(2, 0)
						       : version + 1;
	}
}

/* What libfabric 2 adds, which an older one does not let anybody ask. */
TEST(hints, newer_than_our_headers, 1)
{
	struct tail {
		uint32_t tclass;
		size_t max_ep_auth_key;
		uint32_t max_group_id;
	};
	struct fi_info *hints = WITH(domain_attr->control_progress, 3);
	struct tail *tail = (void *)&hints->domain_attr->tclass;

	if (fi_version() < FI_VERSION(2, 0))
		test_skip("needs libfabric 2");
	EQUAL(GRANTED(hints)->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	exercise(GRANTED(WITH(domain_attr->data_progress, 3)));
	tail->max_ep_auth_key = 2;
	tail->max_group_id = 1;
	REFUSED(beyond("domain_attr->max_ep_auth_key", 1), hints);
	CHECK(logged(beyond("domain_attr->max_group_id", 0)));
	EQUAL(GRANTED(WITH(addr_format, 17))->addr_format, FI_SOCKADDR_IN);
}

static void ask_often(int index, void *hints)
{
	for (int i = 0; i < 20; i++) {
		struct fi_info *info;

		OK(fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info));
		EQUAL(info->ep_attr->type, FI_EP_RDM);
		fi_freeinfo(info);
	}
}

TEST(hints, from_many_threads, 1)
{
	GRANTED(NULL);
	test_threads(4, ask_often, WITH(caps, FI_MSG));
}

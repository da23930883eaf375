/* fi_getinfo(3): what all entries of the answer share, shaped by the hints. */
#include "fabric/info.h"

#include <strings.h>

#include "base/log.h"
#include "ep/ep.h"
#include "memory/arithmetic.h"

/* The flag with which a utility provider looks for one to sit on. */
#define LAYERING (UINT64_C(1) << 59)
/* libfabric 2's FI_RESCAN. */
#define RESCAN (UINT64_C(1) << 35)
/* The top bit marks a provider's own protocol. */
#define PROTOCOL (UINT32_C(1) << 31 | WEFT_CM_MAGIC)
#define ORDERS                                                                 \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |            \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
/* Every bit is a field of its own, so any mask will do. */
#define ANY_TAG UINT64_C(0xaaaaaaaaaaaaaaaa)

enum {
	/* libfabric 2 deprecates the first two names, and adds the third. */
	MR_BASIC = 1 << 0,
	MR_SCALABLE = 1 << 1,
	PROGRESS_CONTROL_UNIFIED = 3,

	/* Only memory and descriptors limit these. */
	OBJECT_COUNT = 1 << 16,
	REGION_COUNT = 1 << 24,
	QUEUE_MAX = 1 << 24,
};

/* What follows fi_domain_attr's tclass in the APIs that have it. */
struct domain_tail {
	uint32_t tclass;
	size_t max_ep_auth_key; /* 1.20 */
	uint32_t max_group_id;	/* 2.0 */
};

/* These offer `value` in a field of `info`, and check that hint against it. */
#define LIMIT(field, value)                                                    \
	weft_hint_limit(#field, hints->field, info->field = (value))
#define ORDER(field, value)                                                    \
	weft_hint_bits(#field, FI_TYPE_MSG_ORDER, hints->field,                \
		       info->field = (value))
/* These give what is asked, if that is within bounds. */
#define FLAGS(field, allowed)                                                  \
	weft_hint_bits(#field, FI_TYPE_OP_FLAGS, info->field = hints->field,   \
		       allowed)
#define SIZE(field)                                                            \
	weft_hint_limit(#field,                                                \
			info->field =                                          \
				hints->field ? hints->field : WEFT_QUEUE_SIZE, \
			QUEUE_MAX)
/* This gives `usual`, or more if that is asked. */
#define AT_LEAST(field, usual) (info->field = weft_max(hints->field, usual))
#define CHOICE(field, type, preferred, last)                                   \
	choose(#field, type,                                                   \
	       info->field = hints->field ? hints->field : (preferred), last)

static bool choose(const char *field, enum fi_type type, unsigned int asked,
		   unsigned int last)
{
	return asked <= last || weft_hint_refuse_value(field, type, asked,
						       "any that is defined");
}

/* The initiator keeps the order, whichever context it is asked of. */
static uint64_t orders_of(const struct weft_query *query)
{
	uint64_t asked = query->hints.tx_attr->msg_order |
			 query->hints.rx_attr->msg_order;

	if (query->type == FI_EP_DGRAM)
		return FI_ORDER_SAS;
	return ORDERS | (asked & (WEFT_RMA_ORDERS | WEFT_SEND_RMA_ORDERS));
}

static bool answer_contexts(const struct weft_query *query,
			    struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	bool ok = FLAGS(tx_attr->op_flags,
			WEFT_TX_FLAGS | (info->caps & FI_TRIGGER));

	ok &= ORDER(tx_attr->msg_order, orders_of(query));
	ok &= ORDER(tx_attr->comp_order, 0);
	ok &= LIMIT(tx_attr->inject_size, WEFT_INJECT_SIZE);
	ok &= SIZE(tx_attr->size);
	ok &= LIMIT(tx_attr->iov_limit, WEFT_IOV_LIMIT);
	ok &= LIMIT(tx_attr->rma_iov_limit, WEFT_IOV_LIMIT);
	ok &= FLAGS(rx_attr->op_flags,
		    WEFT_RX_FLAGS | (info->caps & FI_TRIGGER));
	ok &= ORDER(rx_attr->msg_order, orders_of(query));
	ok &= ORDER(rx_attr->comp_order, 0);
	ok &= SIZE(rx_attr->size);
	ok &= LIMIT(rx_attr->iov_limit, WEFT_IOV_LIMIT);
	/* Advice, which a provider may ignore. */
	info->tx_attr->tclass = hints->tx_attr->tclass;
	info->rx_attr->total_buffered_recv =
		hints->rx_attr->total_buffered_recv;
	if (query->type == FI_EP_DGRAM && !hints->rx_attr->total_buffered_recv)
		info->rx_attr->total_buffered_recv = WEFT_DATAGRAM_BUFFER;
	return ok;
}

static size_t most_contexts(enum fi_ep_type type)
{
	return type == FI_EP_MSG ? 1 : WEFT_CONTEXT_MAX;
}

static size_t longest_message(enum fi_ep_type type)
{
	return type == FI_EP_DGRAM ? WEFT_DATAGRAM_MAX : WEFT_MESSAGE_MAX;
}

static bool answer_count(const char *field, size_t asked, size_t most,
			 size_t *count)
{
	*count = asked ? asked : 1;
	return asked == FI_SHARED_CONTEXT ||
	       weft_hint_limit(field, asked, most);
}

static bool answer_endpoint(const struct weft_query *query,
			    struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	const struct fi_ep_attr *asked = hints->ep_attr;
	size_t ordered = orders_of(query) & WEFT_RMA_ORDERS ? WEFT_MESSAGE_MAX
							    : WEFT_ATOMIC_MAX;
	bool ok = weft_hint_ep_type(asked->type);

	info->ep_attr->type = query->type;
	info->ep_attr->protocol = asked->protocol ? asked->protocol : PROTOCOL;
	info->ep_attr->mem_tag_format =
		asked->mem_tag_format ? asked->mem_tag_format : ANY_TAG;
	/* Callers of an assumed name ask for that provider's protocol. */
	if (info->ep_attr->protocol != PROTOCOL && !weft_has_assumed_name())
		ok = weft_hint_refuse_value("ep_attr->protocol",
					    FI_TYPE_PROTOCOL, asked->protocol,
					    "Weft's own");
	info->handle = hints->handle;
	if (hints->handle && query->type != FI_EP_MSG)
		ok = weft_hint_refuse("handle", "a passive endpoint or request",
				      "that only for FI_EP_MSG");
	ok &= LIMIT(ep_attr->protocol_version, WEFT_WIRE_VERSION);
	ok &= LIMIT(ep_attr->max_msg_size, longest_message(query->type));
	/* The orders that are granted hold at every size. */
	AT_LEAST(ep_attr->max_order_raw_size, ordered);
	AT_LEAST(ep_attr->max_order_war_size, ordered);
	AT_LEAST(ep_attr->max_order_waw_size, ordered);
	ok &= answer_count("ep_attr->tx_ctx_cnt", asked->tx_ctx_cnt,
			   most_contexts(query->type),
			   &info->ep_attr->tx_ctx_cnt);
	ok &= answer_count("ep_attr->rx_ctx_cnt", asked->rx_ctx_cnt,
			   most_contexts(query->type),
			   &info->ep_attr->rx_ctx_cnt);
	return ok;
}

static bool answer_domain_limits(const struct weft_query *query,
				 struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	bool ok = LIMIT(domain_attr->cq_data_size, sizeof(uint64_t));

	/* Whoever has room for longer keys has room for these. */
	info->domain_attr->mr_key_size = sizeof(uint64_t);
	AT_LEAST(domain_attr->cq_cnt, OBJECT_COUNT);
	AT_LEAST(domain_attr->ep_cnt, OBJECT_COUNT);
	AT_LEAST(domain_attr->tx_ctx_cnt, OBJECT_COUNT);
	AT_LEAST(domain_attr->rx_ctx_cnt, OBJECT_COUNT);
	AT_LEAST(domain_attr->cntr_cnt, OBJECT_COUNT);
	ok &= LIMIT(domain_attr->max_ep_tx_ctx, most_contexts(query->type));
	ok &= LIMIT(domain_attr->max_ep_rx_ctx, most_contexts(query->type));
	ok &= LIMIT(domain_attr->max_ep_stx_ctx, OBJECT_COUNT);
	ok &= LIMIT(domain_attr->max_ep_srx_ctx, OBJECT_COUNT);
	ok &= LIMIT(domain_attr->mr_iov_limit, WEFT_IOV_LIMIT);
	ok &= LIMIT(domain_attr->max_err_data, WEFT_REASON_SIZE);
	ok &= LIMIT(domain_attr->mr_cnt, REGION_COUNT);
	info->domain_attr->tclass = hints->domain_attr->tclass;
	return ok;
}

static bool answer_domain_tail(const struct weft_query *query,
			       struct fi_info *info)
{
	const struct domain_tail *asked =
		(const void *)&query->hints.domain_attr->tclass;
	struct domain_tail *tail = (void *)&info->domain_attr->tclass;
	bool ok = true;

	if (FI_VERSION_GE(query->version, FI_VERSION(1, 20)))
		ok = weft_hint_limit("domain_attr->max_ep_auth_key",
				     asked->max_ep_auth_key,
				     tail->max_ep_auth_key = 1);
	if (FI_VERSION_GE(query->version, FI_VERSION(2, 0)))
		ok &= weft_hint_limit("domain_attr->max_group_id",
				      asked->max_group_id, 0);
	return ok;
}

static bool answer_models(const struct weft_query *query, struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	const struct fi_domain_attr *asked = hints->domain_attr;
	unsigned int last = FI_VERSION_GE(query->version, FI_VERSION(1, 20))
				    ? PROGRESS_CONTROL_UNIFIED
				    : FI_PROGRESS_MANUAL;
	bool manual = query->selection.manual ||
		      (int)asked->control_progress == PROGRESS_CONTROL_UNIFIED;
	bool ok = CHOICE(domain_attr->threading, FI_TYPE_THREADING,
			 FI_THREAD_SAFE, FI_THREAD_ENDPOINT);

	ok &= CHOICE(domain_attr->control_progress, FI_TYPE_PROGRESS,
		     FI_PROGRESS_AUTO, last);
	ok &= CHOICE(domain_attr->data_progress, FI_TYPE_PROGRESS,
		     manual ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO, last);
	/* Told FI_AV_TABLE unasked, programs assume that their peer is 0. */
	ok &= CHOICE(domain_attr->av_type, FI_TYPE_AV_TYPE, FI_AV_UNSPEC,
		     FI_AV_TABLE);
	ok &= weft_hint_limit("domain_attr->resource_mgmt",
			      asked->resource_mgmt, FI_RM_ENABLED);
	info->domain_attr->resource_mgmt =
		asked->resource_mgmt ? asked->resource_mgmt : FI_RM_ENABLED;
	if (query->selection.manual && asked->data_progress == FI_PROGRESS_AUTO)
		ok = weft_hint_refuse("domain_attr->data_progress",
				      "FI_PROGRESS_AUTO",
				      "FI_PROGRESS_MANUAL, since a listed "
				      "transport allows no thread of ours");
	return ok;
}

/* The bits say what the application can live with, and we need none.  The two
 * old modes are demands. */
static bool answer_mr_mode(const struct weft_query *query, struct fi_info *info)
{
	int asked = query->hints.domain_attr->mr_mode;
	int *mode = &info->domain_attr->mr_mode;
	bool old = FI_VERSION_LT(query->version, FI_VERSION(1, 5));

	if (asked == MR_BASIC || asked == MR_SCALABLE)
		*mode = asked;
	else if (asked & (MR_BASIC | MR_SCALABLE) || (old && asked))
		return weft_hint_refuse_value(
			"domain_attr->mr_mode", FI_TYPE_MR_MODE, asked,
			"FI_MR_BASIC or FI_MR_SCALABLE alone, or from API 1.5 "
			"any other bits");
	else if (old)
		*mode = MR_SCALABLE;
	else if (info->caps & FI_HMEM)
		*mode = asked & FI_MR_HMEM;
	return true;
}

static bool answer_instances(const struct fi_info *hints, struct fi_info *info)
{
	bool ok = weft_hint_name("fabric_attr->name", hints->fabric_attr->name);

	info->fabric_attr->fabric =
		weft_fabric_find(hints->fabric_attr->fabric);
	info->domain_attr->domain =
		weft_domains_find(hints->domain_attr->domain);
	if (hints->fabric_attr->fabric && !info->fabric_attr->fabric)
		ok = weft_hint_refuse("fabric_attr->fabric", "another fabric",
				      "an open one of Weft's");
	if (hints->domain_attr->domain && !info->domain_attr->domain)
		ok = weft_hint_refuse("domain_attr->domain", "another domain",
				      "an open one of Weft's");
	return ok;
}

static int copy_key(const char *field, const uint8_t *asked, size_t asked_size,
		    uint8_t **key, size_t *size)
{
	if (!weft_hint_limit(field, asked_size, WEFT_AUTH_KEY_MAX))
		return -FI_ENODATA;
	if (!asked || !asked_size)
		return 0;
	*key = malloc(asked_size);
	if (!*key)
		return -FI_ENOMEM;
	memcpy(*key, asked, asked_size);
	*size = asked_size;
	return 0;
}

#define COPY_KEY(attr)                                                         \
	copy_key(#attr "->auth_key_size", hints->attr->auth_key,               \
		 hints->attr->auth_key_size, &info->attr->auth_key,            \
		 &info->attr->auth_key_size)

static int answer_keys(const struct fi_info *hints, struct fi_info *info)
{
	int ret = COPY_KEY(domain_attr);

	return ret ? ret : COPY_KEY(ep_attr);
}

/* Goes on after a refusal, so that the log has them all. */
static int answer(struct weft_query *query, struct fi_info *info)
{
	const struct fi_info *hints = &query->hints;
	bool ok = weft_info_caps(query, info);
	int ret;

	ok &= answer_contexts(query, info);
	ok &= answer_endpoint(query, info);
	ok &= answer_domain_limits(query, info);
	ok &= answer_domain_tail(query, info);
	ok &= answer_models(query, info);
	ok &= answer_mr_mode(query, info);
	ok &= answer_instances(hints, info);
	ret = ok ? weft_info_addresses(query, info) : -FI_ENODATA;
	if (!ret && FI_VERSION_GE(query->version, FI_VERSION(1, 5)))
		ret = answer_keys(hints, info);
	if (ret)
		return ret;
	if (*weft_assumed_name.beneath &&
	    !(info->fabric_attr->prov_name = strdup(weft_assumed_name.beneath)))
		return -FI_ENOMEM;
	info->fabric_attr->name = strdup(WEFT_NAME);
	return info->fabric_attr->name ? 0 : -FI_ENOMEM;
}

/* Without a type in the hints, one that they rule out is passed over in
 * silence. */
static bool suits(const struct fi_info *hints, enum fi_ep_type type)
{
	const struct fi_ep_attr *attr = hints->ep_attr;
	const struct fi_domain_attr *domain = hints->domain_attr;
	uint64_t caps =
		hints->caps | hints->tx_attr->caps | hints->rx_attr->caps;
	uint64_t orders = hints->tx_attr->msg_order | hints->rx_attr->msg_order;
	/* FI_SHARED_CONTEXT wraps round to 0. */
	size_t contexts = weft_max(
		weft_max(attr->tx_ctx_cnt + 1, attr->rx_ctx_cnt + 1),
		weft_max(domain->max_ep_tx_ctx, domain->max_ep_rx_ctx) + 1);

	return !(caps & weft_caps_lacking(type)) &&
	       contexts <= most_contexts(type) + 1 &&
	       attr->max_msg_size <= longest_message(type) &&
	       (type != FI_EP_DGRAM || !(orders & ~FI_ORDER_SAS));
}

static int answer_type(struct weft_query *query, enum fi_ep_type type,
		       struct fi_info **tail)
{
	struct fi_info *model = fi_allocinfo();
	int ret;

	query->type = type;
	ret = model ? answer(query, model) : -FI_ENOMEM;
	if (!ret)
		ret = weft_info_nics(query, model, tail);
	for (struct fi_info *each = ret ? NULL : *tail; each; each = each->next)
		each->handle = model->handle;
	fi_freeinfo(model);
	return ret;
}

static int answer_types(struct weft_query *query, struct fi_info **info)
{
	static const enum fi_ep_type others[] = {FI_EP_MSG, FI_EP_DGRAM};
	enum fi_ep_type type = query->hints.ep_attr->type;
	struct fi_info *list = NULL, **tail = &list;
	int ret;

	if (!type && query->hints.handle)
		type = FI_EP_MSG;
	ret = answer_type(query, type ? type : FI_EP_RDM, &list);
	for (size_t i = 0; !ret && !type && i < weft_count(others); i++) {
		while (*tail)
			tail = &(*tail)->next;
		if (suits(&query->hints, others[i]))
			ret = answer_type(query, others[i], tail);
	}
	if (ret)
		fi_freeinfo(list);
	else
		*info = list;
	return ret;
}

#define OR_BLANK(attr) (given->attr ? given->attr : blank->attr)

static struct fi_info complete_hints(const struct fi_info *given,
				     const struct fi_info *blank)
{
	struct fi_info hints = *given;

	assert(blank->tx_attr && blank->rx_attr && blank->ep_attr &&
	       blank->domain_attr && blank->fabric_attr);
	hints.tx_attr = OR_BLANK(tx_attr);
	hints.rx_attr = OR_BLANK(rx_attr);
	hints.ep_attr = OR_BLANK(ep_attr);
	hints.domain_attr = OR_BLANK(domain_attr);
	hints.fabric_attr = OR_BLANK(fabric_attr);
	return hints;
}

static bool is_ours(const char *name)
{
	return name && !strcasecmp(name, WEFT_NAME);
}

static bool is_wanted(const struct fi_info *hints)
{
	const struct fi_fabric_attr *fabric = hints ? hints->fabric_attr : NULL;
	const struct fi_domain_attr *domain = hints ? hints->domain_attr : NULL;

	if (fabric && (is_ours(fabric->name) ||
		       (fabric->fabric && weft_fabric_find(fabric->fabric))))
		return true;
	if (domain && (is_ours(domain->name) ||
		       (domain->domain && weft_domains_find(domain->domain))))
		return true;
	return weft_is_wanted(fabric ? fabric->prov_name : NULL);
}

int weft_getinfo(uint32_t version, const char *node, const char *service,
		 uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info)
{
	struct weft_query query = {.version = version,
				   .node = node,
				   .service = service,
				   .flags = flags};
	struct fi_info *blank;
	int ret = -FI_ENOMEM;

	if (flags & LAYERING) {
		weft_inform("no utility provider is needed on top of Weft");
		return -FI_ENODATA;
	}
	if (hints && hints->fabric_attr &&
	    weft_is_mistaken(hints->fabric_attr->prov_name))
		return -FI_ENODATA;
	if (!is_wanted(hints)) {
		weft_warn("Weft answers only when it is "
			  "named: " WEFT_NAMING_ADVICE);
		return -FI_ENODATA;
	}
	if (flags & RESCAN)
		weft_nics_forget();
	if (weft_configure(NULL, &query.settings, &query.selection))
		return -FI_ENODATA;
	/* Only libfabric knows how long its structures are. */
	blank = fi_allocinfo();
	if (blank) {
		query.hints = complete_hints(hints ? hints : blank, blank);
		ret = answer_types(&query, info);
	}
	fi_freeinfo(blank);
	return ret;
}

/* fi_av(3).  Inserting connects to nobody. */
#include <arpa/inet.h>
#include <ctype.h>

#include "base/log.h"
#include "cm/network.h"
#include "ep/addr.h"
#include "ep/registration.h"
#include "fabric/ep_list.h"

/* One call's insertions. */
struct batch {
	struct weft_av *av;
	fi_addr_t *numbers; /* may be NULL */
	int *errors;	    /* with FI_SYNC_ERR */
	void *context;
	size_t index, inserted;
	bool remote;
	struct in6_addr local; /* the last address found to be this host's */
};

static struct weft_av *av_of(struct fid_av *fid)
{
	return weft_container(fid, struct weft_av, fid);
}

static int begin(struct batch *batch, struct fid_av *fid, fi_addr_t *numbers,
		 uint64_t flags, void *context)
{
	struct weft_av *av = av_of(fid);

	*batch = (struct batch){.av = av, .context = context};
	batch->numbers = numbers;
	if (av->events && !av->eq)
		return -FI_ENOEQ;
	if (flags & FI_SYNC_ERR && (av->events || !context))
		return -FI_EINVAL;
	if (flags & FI_SYNC_ERR)
		batch->errors = context;
	return weft_check_flags(flags, FI_MORE | FI_SYNC_ERR, "fi_av_insert");
}

static bool is_remote(struct batch *batch, const struct weft_name *name)
{
	struct weft_ips ips;

	weft_name_ips(name, &ips);
	if (!ips.count || weft_ip_is_loopback(ips.ip) ||
	    IN6_ARE_ADDR_EQUAL(ips.ip, &batch->local))
		return false;
	batch->local = ips.ip[0];
	return !weft_network_is_local(ips.ip);
}

/* `status` says whether `name` could be made. */
static void add(struct batch *batch, const struct weft_name *name, int status)
{
	struct weft_av *av = batch->av;
	fi_addr_t number = FI_ADDR_NOTAVAIL;

	if (!status && !weft_name_is_valid(name))
		status = -FI_EINVAL;
	if (!status)
		status = weft_av_table_insert(&av->table, name, &number);
	if (!status) {
		batch->inserted++;
		batch->remote = batch->remote ||
				(!av->preloaded && is_remote(batch, name));
	} else {
		weft_warn("address %zu was not inserted: %s", batch->index,
			  status == -FI_EINVAL
				  ? "it is not the name of a Weft endpoint in "
				    "the domain's address format"
				  : fi_strerror(-status));
	}
	if (batch->numbers)
		batch->numbers[batch->index] =
			status ? FI_ADDR_NOTAVAIL : number;
	if (batch->errors)
		batch->errors[batch->index] = -status;
	if (status && av->events)
		weft_eq_post_error(av->eq, &(struct fi_eq_err_entry){
						   .fid = &av->fid.fid,
						   .context = batch->context,
						   .data = batch->index,
						   .err = -status});
	batch->index++;
}

/* Transports are loaded and opened here, on the application's thread. */
static void prepare_transports(struct weft_av *av, bool remote)
{
	struct weft_ep_entry *entry;

	if (remote && !atomic_exchange(&av->preloaded, true))
		weft_registrar_go_remote(av->list.domain);
	pthread_mutex_lock(&av->list.mutex);
	TAILQ_FOREACH(entry, &av->list.entries, link) {
		struct weft_ep *ep = entry->ep;

		weft_lock_seize(&ep->lock);
		if (ep->work & WEFT_WORK_COLLECTIVE)
			weft_ep_open_collective(ep);
		weft_lock_release(&ep->lock);
	}
	pthread_mutex_unlock(&av->list.mutex);
}

static int end(const struct batch *batch)
{
	struct weft_av *av = batch->av;

	if (batch->inserted)
		prepare_transports(av, batch->remote);
	if (!av->events)
		return (int)batch->inserted;
	return weft_eq_post(av->eq, FI_AV_COMPLETE,
			    &(struct fi_eq_entry){.fid = &av->fid.fid,
						  .context = batch->context,
						  .data = batch->inserted});
}

/* An unreadable address still takes up room in its array. */
static size_t usual_size(uint32_t format)
{
	if (format == FI_SOCKADDR_IN6)
		return sizeof(struct sockaddr_in6);
	return weft_format_is_socket(format) ? sizeof(struct sockaddr_in)
					     : sizeof(struct weft_name);
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count,
		     fi_addr_t *numbers, uint64_t flags, void *context)
{
	uint32_t format = av_of(fid)->list.domain->format;
	const char *next = addresses;
	struct batch batch;
	int ret = begin(&batch, fid, numbers, flags, context);

	if (ret || (count && !addresses) || count > INT_MAX)
		return ret ? ret : -FI_EINVAL;
	while (batch.index < count) {
		struct weft_name name;
		size_t size = weft_name_import(format, next, SIZE_MAX, &name);

		add(&batch, &name, size ? 0 : -FI_EINVAL);
		next += size ? size : usual_size(format);
	}
	return end(&batch);
}

/* The node `step` after `node`: a numeric address or a name ending in digits.
 */
static int resolve_nth(int family, const char *node, size_t step,
		       const char *service, struct weft_name *name, char *why)
{
	size_t stem = strlen(node);
	char text[256];

	if (!step)
		return weft_name_resolve(node, service, family, false, name,
					 why);
	if (!weft_name_resolve(node, service, family, true, name, why)) {
		name->ip.s6_addr32[3] =
			htonl(ntohl(name->ip.s6_addr32[3]) + (uint32_t)step);
		return 0;
	}
	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	if (!node[stem])
		return weft_explain(why, -FI_EINVAL,
				    "\"%s\" does not end in a number", node);
	snprintf(text, sizeof(text), "%.*s%0*llu", (int)stem, node,
		 (int)strlen(node + stem),
		 strtoull(node + stem, NULL, 10) + step);
	return weft_name_resolve(text, service, family, false, name, why);
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t node_count,
			const char *service, size_t service_count,
			fi_addr_t *numbers, uint64_t flags, void *context)
{
	int family = weft_format_family(av_of(fid)->list.domain->format);
	char why[WEFT_REASON_SIZE];
	struct batch batch;
	int ret = begin(&batch, fid, numbers, flags, context);

	if (ret || !node || !service || service_count > UINT16_MAX ||
	    node_count > INT_MAX / weft_max(service_count, 1))
		return ret ? ret : -FI_EINVAL;
	for (size_t n = 0; n < node_count; n++) {
		struct weft_name name = {0};

		ret = resolve_nth(family, node, n, service, &name, why);
		if (ret)
			weft_warn("%s", why);
		for (size_t s = 0; s < service_count; s++) {
			add(&batch, &name, ret);
			if (name.port)
				name.port++;
		}
	}
	return end(&batch);
}

static int resolve_uri(const struct weft_domain *domain, const char *text,
		       struct weft_name *name, char *why)
{
	struct weft_uri uri;

	if (!weft_uri_parse(text, &uri) ||
	    (uri.endpoint && weft_format_is_socket(domain->format)))
		return weft_explain(
			why, -FI_EINVAL,
			"\"%.200s\" is not an address of this domain's format",
			text);
	if (uri.endpoint)
		return weft_domains_resolve_uri(&uri, domain->settings.timeout,
						name, why);
	return weft_name_resolve(uri.node, uri.service,
				 weft_format_family(domain->format), false,
				 name, why);
}

static int av_insertsvc(struct fid_av *fid, const char *node,
			const char *service, fi_addr_t *number, uint64_t flags,
			void *context)
{
	char why[WEFT_REASON_SIZE];
	struct weft_name name = {0};
	struct batch batch;
	int ret;

	if (service || !weft_is_uri(node))
		return av_insertsym(fid, node, 1, service, 1, number, flags,
				    context);
	ret = begin(&batch, fid, number, flags, context);
	if (ret)
		return ret;
	ret = resolve_uri(batch.av->list.domain, node, &name, why);
	if (ret)
		weft_warn("%s", why);
	add(&batch, &name, ret);
	return end(&batch);
}

static int remove_one(struct weft_av *av, fi_addr_t number)
{
	struct weft_ep_entry *entry;
	struct weft_name name;

	if (weft_av_table_lookup(&av->table, number, &name))
		return -FI_EINVAL;
	/* No endpoint may look the number up again until all have let go of it.
	 */
	TAILQ_FOREACH(entry, &av->list.entries, link) {
		weft_lock_seize(&entry->ep->lock);
		weft_ep_remove_addr(entry->ep, number, &name);
	}
	weft_av_table_remove(&av->table, number);
	TAILQ_FOREACH(entry, &av->list.entries, link)
		weft_lock_release(&entry->ep->lock);
	return 0;
}

static int av_remove(struct fid_av *fid, fi_addr_t *numbers, size_t count,
		     uint64_t flags)
{
	struct weft_av *av = av_of(fid);
	int ret = weft_check_flags(flags, 0, "fi_av_remove");

	if (ret || (count && !numbers))
		return ret ? ret : -FI_EINVAL;
	pthread_mutex_lock(&av->list.mutex);
	for (size_t i = 0; i < count; i++)
		if (remove_one(av, numbers[i]))
			ret = -FI_EINVAL;
	pthread_mutex_unlock(&av->list.mutex);
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t number, void *address,
		     size_t *size)
{
	struct weft_av *av = av_of(fid);
	union weft_address exported;
	struct weft_name name;
	size_t length;

	if (!size || weft_av_table_lookup(&av->table, number, &name))
		return -FI_EINVAL;
	length = weft_name_export(av->list.domain->format, &name, &exported);
	if (address)
		memcpy(address, &exported, weft_min(*size, length));
	*size = length;
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *address,
			      char *buffer, size_t *size)
{
	uint32_t format = av_of(fid)->list.domain->format;
	char text[WEFT_NAME_TEXT] = "(not a Weft address)";
	struct weft_name name;

	if (address && weft_name_import(format, address, SIZE_MAX, &name))
		weft_name_print(format, &name, text);
	*size = (size_t)snprintf(buffer, buffer ? *size : 0, "%s", text) + 1;
	return buffer;
}

static int no_av_set(struct fid_av *fid, struct fi_av_set_attr *attr,
		     struct fid_av_set **set, void *context)
{
	return -FI_ENOSYS;
}

static int av_close(struct fid *fid)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid);
	int ret = weft_ep_list_close(&av->list, "address vector");

	if (ret)
		return ret < 0 ? ret : 0;
	weft_eq_drop(av->eq);
	weft_av_table_destroy(&av->table);
	free(av);
	return 0;
}

static int av_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid);

	if (flags || av->eq || !(av->eq = weft_eq_hold(other)))
		return -FI_EINVAL;
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = av_close,
	.bind = av_bind,
	.control = weft_absent_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_av av_ops = {
	.size = sizeof(struct fi_ops_av),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = no_av_set,
};

struct weft_av *weft_av_of(struct fid *fid, const struct weft_domain *domain)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid);

	return fid->ops == &fid_ops && av->list.domain == domain ? av : NULL;
}

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		 struct fid_av **result, void *context)
{
	struct weft_av *av;
	int ret;

	if (!attr || !result || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits) {
		weft_warn("named address vectors and receive contexts are not "
			  "offered");
		return -FI_ENOSYS;
	}
	ret = weft_check_flags(attr->flags, FI_EVENT | FI_SYMMETRIC,
			       "fi_av_open");
	if (ret)
		return ret;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){.fid = {.fclass = FI_CLASS_AV,
					  .context = context,
					  .ops = &fid_ops},
				  .ops = &av_ops};
	av->events = attr->flags & FI_EVENT;
	weft_av_table_init(&av->table);
	weft_ep_list_init(&av->list, domain, false);
	*result = &av->fid;
	return 0;
}

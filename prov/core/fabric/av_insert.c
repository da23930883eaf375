/* fi_av(3): inserting, which connects to nobody. */
#include <arpa/inet.h>
#include <ctype.h>

#include "base/log.h"
#include "cm/network.h"
#include "ep/registration.h"
#include "fabric/av.h"

/* One call's insertions. */
struct batch {
	struct weft_av *av;
	fi_addr_t *numbers; /* may be NULL */
	int *errors;	    /* with FI_SYNC_ERR */
	void *context;
	size_t index, inserted;
	bool has_user_ids; /* FI_AV_USER_ID: `numbers` has them on entry */
	bool remote;
	struct in6_addr local; /* the last address found to be this host's */
};

static int begin(struct batch *batch, struct fid_av *fid, fi_addr_t *numbers,
		 uint64_t flags, void *context)
{
	struct weft_av *av = weft_av_from(fid);
	int ret;

	*batch = (struct batch){.av = av, .context = context};
	batch->numbers = numbers;
	if (av->events && !av->eq)
		return -FI_ENOEQ;
	if (flags & FI_SYNC_ERR && (av->events || !context))
		return -FI_EINVAL;
	if (flags & FI_SYNC_ERR)
		batch->errors = context;
	batch->has_user_ids = flags & FI_AV_USER_ID;
	if (batch->has_user_ids && (!numbers || av->table.needs_user_ids)) {
		weft_warn("FI_AV_USER_ID goes to fi_av_open, or to insertions "
			  "that have an array of fi_addr_t, but not to both");
		return -FI_EINVAL;
	}
	ret = weft_check_flags(flags,
			       WEFT_CALL_BITS | FI_SYNC_ERR | FI_AV_USER_ID,
			       "fi_av_insert");
	return ret ? ret : weft_av_check_writable(av);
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
	if (!status && batch->has_user_ids &&
	    (status = weft_av_give_user_id(av, number,
					   batch->numbers[batch->index])))
		weft_av_table_remove(&av->table, number);
	if (!status) {
		batch->inserted++;
		batch->remote = batch->remote ||
				(!av->preloaded &&
				 weft_network_is_remote(name, &batch->local));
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
		if (ep->enabled || ep->scalable)
			av->in_use = true;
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

/* A host that lacks the domain's address family is reached by the other. */
static int resolve(int family, const char *node, const char *service,
		   bool numeric, struct weft_name *name, char *why)
{
	int ret = weft_name_resolve(node, service, family, numeric, name, why);

	return ret && family != AF_UNSPEC
		       ? weft_name_resolve(node, service, AF_UNSPEC, numeric,
					   name, why)
		       : ret;
}

static int resolve_uri(const struct weft_domain *domain, const char *text,
		       struct weft_name *name, char *why)
{
	struct weft_uri uri;

	if (!weft_uri_parse(text, &uri))
		return weft_explain(
			why, -FI_EINVAL,
			"\"%.200s\" is not an address of Weft's or a socket's",
			text);
	if (uri.endpoint)
		return weft_domains_resolve_uri(&uri, domain->settings.timeout,
						name, why);
	return resolve(weft_format_family(domain->format), uri.node,
		       uri.service, false, name, why);
}

static void add_uri(struct batch *batch, const char *text)
{
	char why[WEFT_REASON_SIZE];
	struct weft_name name = {0};
	int ret = resolve_uri(batch->av->list.domain, text, &name, why);

	if (ret)
		weft_warn("%s", why);
	add(batch, &name, ret);
}

/* fi_av(3) has an array of pointers, and older programs pass the texts
 * themselves, end to end.  No pointer begins as one of those does. */
static void add_texts(struct batch *batch, const void *addresses, size_t count)
{
	const char *const *pointers = addresses, *next = addresses;
	bool packed = count && (!strncmp(next, "weft://", 7) ||
				!strncmp(next, "fi_socka", 8));

	while (batch->index < count) {
		const char *text = packed ? next : pointers[batch->index];

		add_uri(batch, text ? text : "");
		if (packed)
			next += strlen(next) + 1;
	}
}

/* An unreadable address still takes up room in its array. */
static size_t usual_size(uint32_t format)
{
	if (format == FI_SOCKADDR_IN6)
		return sizeof(struct sockaddr_in6);
	return weft_format_is_socket(format) ? sizeof(struct sockaddr_in)
					     : sizeof(struct weft_name);
}

int weft_av_insert(struct fid_av *fid, const void *addresses, size_t count,
		   fi_addr_t *numbers, uint64_t flags, void *context)
{
	uint32_t format = weft_av_from(fid)->list.domain->format;
	const char *next = addresses;
	struct batch batch;
	int ret = begin(&batch, fid, numbers, flags, context);

	if (ret || (count && !addresses) || count > INT_MAX)
		return ret ? ret : -FI_EINVAL;
	if (format == FI_ADDR_STR)
		add_texts(&batch, addresses, count);
	while (batch.index < count) {
		struct weft_name name;
		size_t size =
			weft_name_import_any(format, next, SIZE_MAX, &name);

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
		return resolve(family, node, service, false, name, why);
	if (!resolve(family, node, service, true, name, why)) {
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
	return resolve(family, text, service, false, name, why);
}

int weft_av_insertsym(struct fid_av *fid, const char *node, size_t node_count,
		      const char *service, size_t service_count,
		      fi_addr_t *numbers, uint64_t flags, void *context)
{
	int family = weft_format_family(weft_av_from(fid)->list.domain->format);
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

int weft_av_insertsvc(struct fid_av *fid, const char *node, const char *service,
		      fi_addr_t *number, uint64_t flags, void *context)
{
	struct batch batch;
	int ret;

	if (service || !weft_is_uri(node))
		return weft_av_insertsym(fid, node, 1, service, 1, number,
					 flags, context);
	ret = begin(&batch, fid, number, flags, context);
	if (ret)
		return ret;
	add_uri(&batch, node);
	return end(&batch);
}

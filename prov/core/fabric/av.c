/* fi_av(3). */
#include "fabric/av.h"

#include "base/log.h"
#include "ep/addr.h"

enum {
	CONTEXT_BITS_MAX = 16,
	MAP_COUNT_MIN = 1024,
	MAP_COUNT_MAX = 1 << 24,
};

/* struct fi_ops_av as libfabric 1.20 has it. */
struct av_ops {
	struct fi_ops_av base;
#if FI_MAJOR_VERSION == 1 && FI_MINOR_VERSION < 20
	int (*insert_auth_key)(struct fid_av *av, const void *key, size_t size,
			       fi_addr_t *number, uint64_t flags);
	int (*lookup_auth_key)(struct fid_av *av, fi_addr_t number, void *key,
			       size_t *size);
	int (*set_user_id)(struct fid_av *av, fi_addr_t number, fi_addr_t id,
			   uint64_t flags);
#define SINCE_1_20(field) .field
#else
#define SINCE_1_20(field) .base.field
#endif
};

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
	struct weft_av *av = weft_av_from(fid);
	int ret = weft_check_flags(flags, 0, "fi_av_remove");

	if (!ret)
		ret = weft_av_check_writable(av);
	if (ret || (count && !numbers))
		return ret ? ret : -FI_EINVAL;
	pthread_mutex_lock(&av->list.domain->removing);
	pthread_mutex_lock(&av->list.mutex);
	for (size_t i = 0; i < count; i++)
		if (remove_one(av, weft_av_number(av, numbers[i])))
			ret = -FI_EINVAL;
	pthread_mutex_unlock(&av->list.mutex);
	pthread_mutex_unlock(&av->list.domain->removing);
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t number, void *address,
		     size_t *size)
{
	struct weft_av *av = weft_av_from(fid);
	union weft_address exported;
	struct weft_name name;
	size_t length;

	if (!size ||
	    weft_av_table_lookup(&av->table, weft_av_number(av, number), &name))
		return -FI_EINVAL;
	length = weft_name_export(
		weft_format_of_name(av->list.domain->format, &name), &name,
		&exported);
	if (address)
		memcpy(address, &exported, weft_min(*size, length));
	*size = length;
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *address,
			      char *buffer, size_t *size)
{
	uint32_t format = weft_av_from(fid)->list.domain->format;
	char text[WEFT_NAME_TEXT] = "(not a Weft address)";
	struct weft_name name;

	if (address && weft_name_import_any(format, address, SIZE_MAX, &name))
		weft_name_print(weft_format_of_name(format, &name), &name,
				text);
	*size = (size_t)snprintf(buffer, buffer ? *size : 0, "%s", text) + 1;
	return buffer;
}

int weft_av_check_writable(const struct weft_av *av)
{
	if (!av->read_only)
		return 0;
	weft_warn("an address vector that is opened with FI_READ cannot be "
		  "changed");
	return -FI_EACCES;
}

int weft_av_give_user_id(struct weft_av *av, fi_addr_t number, fi_addr_t id)
{
	struct weft_ep_entry *entry;
	struct weft_name name;
	int ret = weft_av_table_lookup(&av->table, number, &name);

	if (!ret)
		ret = weft_av_table_set_user_id(&av->table, number, id);
	if (ret)
		return ret;
	pthread_mutex_lock(&av->list.mutex);
	TAILQ_FOREACH(entry, &av->list.entries, link) {
		weft_lock_seize(&entry->ep->lock);
		weft_ep_update_user_id(entry->ep, number, &name);
		weft_lock_release(&entry->ep->lock);
	}
	pthread_mutex_unlock(&av->list.mutex);
	return 0;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t number, fi_addr_t id,
			  uint64_t flags)
{
	struct weft_av *av = weft_av_from(fid);
	int ret = weft_check_flags(flags, 0, "fi_av_set_user_id");

	if (!ret && !av->table.needs_user_ids) {
		weft_warn("fi_av_set_user_id needs an address vector that is "
			  "opened with FI_AV_USER_ID");
		ret = -FI_EINVAL;
	}
	return ret ? ret
		   : weft_av_give_user_id(av, weft_av_number(av, number), id);
}

static int no_insert_auth_key(struct fid_av *av, const void *key, size_t size,
			      fi_addr_t *number, uint64_t flags)
{
	return -FI_ENOSYS;
}

static int no_lookup_auth_key(struct fid_av *av, fi_addr_t number, void *key,
			      size_t *size)
{
	return -FI_ENOSYS;
}

static void av_free(struct weft_av *av)
{
	weft_av_table_destroy(&av->table);
	free(av->map);
	free(av);
}

static int av_close(struct fid *fid)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid);
	int ret = weft_ep_list_close(&av->list, "address vector");

	if (ret)
		return ret < 0 ? ret : 0;
	weft_eq_drop(av->eq);
	av_free(av);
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

static struct av_ops av_ops = {
	.base.size = sizeof(struct av_ops),
	.base.insert = weft_av_insert,
	.base.insertsvc = weft_av_insertsvc,
	.base.insertsym = weft_av_insertsym,
	.base.remove = av_remove,
	.base.lookup = av_lookup,
	.base.straddr = av_straddr,
	.base.av_set = weft_av_set_open,
	SINCE_1_20(insert_auth_key) = no_insert_auth_key,
	SINCE_1_20(lookup_auth_key) = no_lookup_auth_key,
	SINCE_1_20(set_user_id) = av_set_user_id,
};

struct weft_av *weft_av_of(struct fid *fid, const struct weft_domain *domain)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid);

	return fid->ops == &fid_ops && av->list.domain == domain ? av : NULL;
}

/* Every process has the same numbers, so map_addr means nothing.  Programs
 * written for the sockets provider read the numbers from it, in order. */
static int share(struct weft_av *av, struct fi_av_attr *attr)
{
	size_t count =
		weft_min(weft_max(attr->count, MAP_COUNT_MIN), MAP_COUNT_MAX);
	char why[WEFT_REASON_SIZE];
	int ret = weft_av_file_open(attr->name, av->read_only, &av->table.file,
				    why);

	if (ret)
		weft_warn("cannot open address vector \"%.100s\": %s",
			  attr->name, why);
	if (ret || attr->map_addr)
		return ret;
	av->map = calloc(count, sizeof(*av->map));
	if (!av->map)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		av->map[i] = i;
	attr->map_addr = av->map;
	return 0;
}

static int check(const struct fi_av_attr *attr)
{
	if (attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->rx_ctx_bits < 0 || attr->rx_ctx_bits > CONTEXT_BITS_MAX) {
		weft_warn("rx_ctx_bits is %d, and must be from 0 to %d",
			  attr->rx_ctx_bits, CONTEXT_BITS_MAX);
		return -FI_EINVAL;
	}
	if (attr->flags & FI_READ && !attr->name) {
		weft_warn("an address vector that is opened with FI_READ needs "
			  "a name");
		return -FI_EINVAL;
	}
	return weft_check_flags(
		attr->flags, FI_EVENT | FI_SYMMETRIC | FI_READ | FI_AV_USER_ID,
		"fi_av_open");
}

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		 struct fid_av **result, void *context)
{
	struct weft_av *av;
	int ret = attr && result ? check(attr) : -FI_EINVAL;

	if (ret)
		return ret;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	av->events = attr->flags & FI_EVENT;
	av->read_only = attr->flags & FI_READ;
	av->context_bits = (uint8_t)attr->rx_ctx_bits;
	weft_av_table_init(&av->table);
	av->table.needs_user_ids = attr->flags & FI_AV_USER_ID;
	ret = attr->name ? share(av, attr) : 0;
	if (ret) {
		av_free(av);
		return ret;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){.fid = {.fclass = FI_CLASS_AV,
					  .context = context,
					  .ops = &fid_ops},
				  .ops = &av_ops.base};
	weft_ep_list_init(&av->list, domain, false);
	*result = &av->fid;
	return 0;
}

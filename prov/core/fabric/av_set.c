/* fi_av_set(3).  The address vector's mutex guards all its sets. */
#include "base/log.h"
#include "coll/coll.h"
#include "fabric/av.h"

#define ANY_COLLECTIVE                                                         \
	(FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET |                 \
	 FI_ALLREDUCE_SET | FI_ALLGATHER_SET | FI_REDUCE_SCATTER_SET |         \
	 FI_REDUCE_SET | FI_SCATTER_SET | FI_GATHER_SET)

struct member {
	struct weft_keyed keyed; /* by its number */
	TAILQ_ENTRY(member) link;
};

struct weft_av_set {
	struct fid_av_set fid;
	struct weft_av *av;
	TAILQ_HEAD(, member) members;
	struct weft_multimap by_number;
	fi_addr_t address; /* 0 until it is asked for, and after each change */
	fi_addr_t *given;  /* all that it has had */
	size_t given_count;
	LIST_ENTRY(weft_av_set) link;
};

static struct fi_ops fid_ops;

static struct weft_av_set *set_of(const struct fid_av_set *fid)
{
	return weft_container(fid, struct weft_av_set, fid);
}

static struct member *find(struct weft_av_set *set, fi_addr_t number)
{
	struct weft_keyed *keyed = weft_multimap_first(&set->by_number, number);

	return keyed ? weft_container(keyed, struct member, keyed) : NULL;
}

static int append(struct weft_av_set *set, fi_addr_t number)
{
	struct member *member = malloc(sizeof(*member));

	if (!member)
		return -FI_ENOMEM;
	weft_multimap_add(&set->by_number, &member->keyed, number);
	TAILQ_INSERT_TAIL(&set->members, member, link);
	set->address = 0;
	return 0;
}

static void erase(struct weft_av_set *set, struct member *member)
{
	weft_multimap_remove(&set->by_number, &member->keyed);
	TAILQ_REMOVE(&set->members, member, link);
	free(member);
	set->address = 0;
}

/* Keeps those that are in `other`, or those that are not. */
static void filter(struct weft_av_set *set, struct weft_av_set *other,
		   bool common)
{
	struct member *member = TAILQ_FIRST(&set->members);

	for (struct member *next; member; member = next) {
		next = TAILQ_NEXT(member, link);
		if (!!find(other, member->keyed.key) != common)
			erase(set, member);
	}
}

enum combination {
	UNION,
	INTERSECTION,
	DIFFERENCE
};

static int combine(struct fid_av_set *fid, const struct fid_av_set *source,
		   enum combination how)
{
	struct weft_av_set *set = set_of(fid), *other = set_of(source);
	const struct member *member;
	int ret = 0;

	if (!source || source->fid.ops != &fid_ops || other->av != set->av) {
		weft_warn("sets are combined only within one address vector");
		return -FI_EINVAL;
	}
	pthread_mutex_lock(&set->av->list.mutex);
	if (how != UNION)
		filter(set, other, how == INTERSECTION);
	for (member = TAILQ_FIRST(&other->members);
	     how == UNION && member && !ret; member = TAILQ_NEXT(member, link))
		if (!find(set, member->keyed.key))
			ret = append(set, member->keyed.key);
	pthread_mutex_unlock(&set->av->list.mutex);
	return ret;
}

static int set_union(struct fid_av_set *fid, const struct fid_av_set *source)
{
	return combine(fid, source, UNION);
}

static int set_intersect(struct fid_av_set *fid,
			 const struct fid_av_set *source)
{
	return combine(fid, source, INTERSECTION);
}

static int set_diff(struct fid_av_set *fid, const struct fid_av_set *source)
{
	return combine(fid, source, DIFFERENCE);
}

static bool is_inserted(struct weft_av *av, fi_addr_t number)
{
	struct weft_name name;

	return !weft_av_table_lookup(&av->table, number, &name);
}

static int set_insert(struct fid_av_set *fid, fi_addr_t address)
{
	struct weft_av_set *set = set_of(fid);
	fi_addr_t number = weft_av_number(set->av, address);
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&set->av->list.mutex);
	if (is_inserted(set->av, number) && !find(set, number))
		ret = append(set, number);
	else
		weft_warn("fi_addr %lld is in the set already, or is not in "
			  "the address vector",
			  (long long)address);
	pthread_mutex_unlock(&set->av->list.mutex);
	return ret;
}

static int set_remove(struct fid_av_set *fid, fi_addr_t address)
{
	struct weft_av_set *set = set_of(fid);
	struct member *member;
	int ret;

	pthread_mutex_lock(&set->av->list.mutex);
	member = find(set, weft_av_number(set->av, address));
	ret = member ? 0 : -FI_EINVAL;
	if (member)
		erase(set, member);
	pthread_mutex_unlock(&set->av->list.mutex);
	return ret;
}

static void make_address(struct weft_av_set *set)
{
	fi_addr_t *given =
		reallocarray(set->given, set->given_count + 1, sizeof(*given));

	if (!given)
		return;
	set->given = given;
	set->address = given[set->given_count++] = weft_group_new_address();
}

static int set_addr(struct fid_av_set *fid, fi_addr_t *address)
{
	struct weft_av_set *set = set_of(fid);

	if (!address)
		return -FI_EINVAL;
	pthread_mutex_lock(&set->av->list.mutex);
	if (!set->address)
		make_address(set);
	*address = set->address;
	pthread_mutex_unlock(&set->av->list.mutex);
	return *address ? 0 : -FI_ENOMEM;
}

int weft_av_set_members(struct weft_av *av, const struct fid_av_set *fid,
			fi_addr_t address, fi_addr_t **members, size_t *count)
{
	const struct member *member;
	struct weft_av_set *set;

	*count = 0;
	pthread_mutex_lock(&av->list.mutex);
	LIST_FOREACH(set, &av->sets, link)
		if (fid ? &set->fid == fid : address && set->address == address)
			break;
	*members = set ? calloc(set->by_number.count + 1, sizeof(**members))
		       : NULL;
	if (*members)
		TAILQ_FOREACH(member, &set->members, link)
			(*members)[(*count)++] = member->keyed.key;
	pthread_mutex_unlock(&av->list.mutex);
	if (set)
		return *members ? 0 : -FI_ENOMEM;
	weft_warn("that is no group of this endpoint, and no set of its "
		  "address vector");
	return -FI_EINVAL;
}

static void set_free(struct weft_av_set *set)
{
	filter(set, set, false);
	free(set->given);
	free(set);
}

static int set_close(struct fid *fid)
{
	struct weft_av_set *set = weft_container(fid, struct weft_av_set, fid);
	struct weft_av *av = set->av;
	struct weft_ep_entry *entry;

	if (weft_domain_is_inherited(av->list.domain))
		return 0;
	pthread_mutex_lock(&av->list.mutex);
	LIST_REMOVE(set, link);
	/* With the groups that its addresses have come to stand for. */
	TAILQ_FOREACH(entry, &av->list.entries, link)
		for (size_t i = 0; i < set->given_count; i++)
			weft_group_close(entry->ep, set->given[i]);
	pthread_mutex_unlock(&av->list.mutex);
	set_free(set);
	av->list.users--;
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = set_close,
	.bind = weft_absent_bind,
	.control = weft_absent_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_av_set set_ops = {
	.size = sizeof(struct fi_ops_av_set),
	.set_union = set_union,
	.intersect = set_intersect,
	.diff = set_diff,
	.insert = set_insert,
	.remove = set_remove,
	.addr = set_addr,
};

/* Numbers in the range that are not in the address vector are passed over. */
static int fill(struct weft_av_set *set, const struct fi_av_set_attr *attr)
{
	fi_addr_t count = weft_av_table_count(&set->av->table);
	bool all = attr->flags & FI_UNIVERSE;
	fi_addr_t first = all ? 0 : attr->start_addr;
	fi_addr_t last = all ? count : attr->end_addr;
	uint64_t stride =
		all ? 1 : weft_min(weft_max(attr->stride, 1), UINT32_MAX);
	int ret = 0;

	if ((first == FI_ADDR_NOTAVAIL) != (last == FI_ADDR_NOTAVAIL) ||
	    first > last) {
		weft_warn("start_addr and end_addr must be a range, or both "
			  "FI_ADDR_NOTAVAIL");
		return -FI_EINVAL;
	}
	for (fi_addr_t number = first; !ret && number <= last && number < count;
	     number += stride)
		if (is_inserted(set->av, number))
			ret = append(set, number);
	return ret;
}

int weft_av_set_open(struct fid_av *fid, struct fi_av_set_attr *attr,
		     struct fid_av_set **result, void *context)
{
	struct weft_av *av = weft_av_from(fid);
	struct weft_av_set *set;
	int ret = attr && result
			  ? weft_check_flags(attr->flags,
					     FI_UNIVERSE | ANY_COLLECTIVE,
					     "fi_av_set")
			  : -FI_EINVAL;

	if (ret)
		return ret;
	if (attr->comm_key_size) {
		weft_warn("a set takes no comm_key: Weft manages its members");
		return -FI_ENOSYS;
	}
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->av = av;
	TAILQ_INIT(&set->members);
	ret = fill(set, attr);
	if (ret) {
		set_free(set);
		return ret;
	}
	set->fid = (struct fid_av_set){.fid = {.fclass = FI_CLASS_AV_SET,
					       .context = context,
					       .ops = &fid_ops},
				       .ops = &set_ops};
	av->list.users++;
	pthread_mutex_lock(&av->list.mutex);
	LIST_INSERT_HEAD(&av->sets, set, link);
	pthread_mutex_unlock(&av->list.mutex);
	*result = &set->fid;
	return 0;
}

/*
 * A group's tag is a hash of its members' names, and of how often they have
 * been joined.  So members agree on it without a word.
 *
 * Of a name by node and service only the port goes into that, since members may
 * know each other by different IP addresses.  Different sets then have the same
 * hash, so joins are counted with each member apart, and each pair of members
 * has its own tag.
 */
#include "coll/group.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "ep/progress.h"
#include "msg/unexpected.h"

struct join_count {
	struct weft_keyed keyed;
	uint64_t count;
};

fi_addr_t weft_group_new_address(void)
{
	/* Far from the numbers of an address vector, which are given by
	 * mistake. */
	static _Atomic fi_addr_t last = UINT64_C(1) << 40;

	return ++last;
}

struct weft_group *weft_group_find(struct weft_ep *ep, fi_addr_t address)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&ep->coll.groups, address);

	return keyed ? weft_container(keyed, struct weft_group, by_address)
		     : NULL;
}

size_t weft_group_size(const struct weft_group *group)
{
	return group->team.size;
}

bool weft_group_is_self(const struct weft_group *group, fi_addr_t number)
{
	return group->team.rank != WEFT_NOBODY &&
	       group->members[group->team.rank] == number;
}

static int compare_entries(const void *a, const void *b)
{
	fi_addr_t first = ((const struct weft_group_entry *)a)->number;
	fi_addr_t second = ((const struct weft_group_entry *)b)->number;

	return (first > second) - (first < second);
}

uint32_t weft_group_rank_of(const struct weft_group *group, fi_addr_t number)
{
	const struct weft_group_entry *entry = bsearch(
		&(struct weft_group_entry){.number = number}, group->sorted,
		group->team.size, sizeof(*entry), compare_entries);

	return entry ? entry->rank : WEFT_NOBODY;
}

/* The same for processes that can share memory.  It only steers, so what cannot
 * be read is left out. */
static uint64_t host_word(void)
{
	struct {
		char boot_id[40];
		uint64_t network, user;
	} host = {.user = geteuid()};
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd >= 0) {
		if (read(fd, host.boot_id, sizeof(host.boot_id)) < 0)
			host.boot_id[0] = '\0';
		close(fd);
	}
	if (!stat("/proc/thread-self/ns/net", &status))
		host.network = status.st_ino;
	return weft_hash_bytes(&host, sizeof(host), 0);
}

static bool is_ours(const struct weft_listener *listener,
		    const struct weft_name *name)
{
	struct weft_name ours = weft_name_of_member(&listener->name, 0);

	if (weft_name_equal(name, &ours))
		return true;
	return name->by_service && ours.by_service && name->port == ours.port &&
	       (weft_ips_have(&listener->ips, &name->ip) ||
		(listener->ips.count > 1 && weft_network_is_local(&name->ip)));
}

/* Sets the tag to a hash of the members, and finds our rank. */
static int survey(struct weft_group *group, uint32_t size, uint32_t *rank,
		  bool *by_service)
{
	*rank = WEFT_NOBODY;
	for (uint32_t i = 0; i < size; i++) {
		struct weft_name name;
		uint64_t word;

		if (weft_av_table_lookup(group->ep->av_table, group->members[i],
					 &name)) {
			weft_warn("fi_addr %lld is in the set, but no longer "
				  "in the address vector",
				  (long long)group->members[i]);
			return -FI_EINVAL;
		}
		word = name.by_service ? name.port : name.endpoint;
		group->tag = weft_hash_bytes(&word, sizeof(word), group->tag);
		*by_service |= name.by_service;
		group->sorted[i] =
			(struct weft_group_entry){group->members[i], i};
		if (*rank == WEFT_NOBODY &&
		    is_ours(&group->ep->listener, &name))
			*rank = i;
	}
	qsort(group->sorted, size, sizeof(*group->sorted), compare_entries);
	return 0;
}

/* Counts a join under `key`, and makes a tag of the count and the members'
 * hash. */
static int count_join(struct weft_group *group, uint64_t key, uint64_t *tag)
{
	struct weft_multimap *joins = &group->ep->coll.joins;
	struct weft_keyed *keyed = weft_multimap_first(joins, key);
	struct join_count *join =
		keyed ? weft_container(keyed, struct join_count, keyed)
		      : calloc(1, sizeof(*join));

	if (!join)
		return -FI_ENOMEM;
	if (!keyed)
		weft_multimap_add(joins, &join->keyed, key);
	*tag = weft_hash_bytes(&join->count, sizeof(join->count), group->tag) &
	       ~UINT64_C(1);
	join->count++;
	return 0;
}

static int count_joins_by_pair(struct weft_group *group)
{
	int ret = 0;

	group->tags = calloc(group->team.size, sizeof(*group->tags));
	if (!group->tags)
		return -FI_ENOMEM;
	for (uint32_t i = 0; !ret && i < group->team.size; i++) {
		struct weft_name name;

		ret = weft_av_table_lookup(group->ep->av_table,
					   group->members[i], &name);
		if (!ret)
			ret = count_join(group,
					 weft_hash_bytes(&name, sizeof(name),
							 group->tag),
					 &group->tags[i]);
	}
	return ret;
}

static void group_free(struct weft_group *group)
{
	weft_group_free_listeners(group);
	weft_group_discard(group);
	weft_schedule_destroy(&group->schedule);
	weft_team_destroy(&group->team);
	free(group->hosts);
	free(group->tags);
	free(group->sorted);
	free(group->members);
	free(group->spare);
	free(group);
}

static int prepare(struct weft_group *group, size_t size)
{
	bool by_service = false;
	uint32_t rank;
	int ret;

	if (!size || size > WEFT_TEAM_MAX) {
		weft_warn("a group has from 1 to %d members, not %zu",
			  WEFT_TEAM_MAX, size);
		return -FI_EINVAL;
	}
	group->sorted = calloc(size, sizeof(*group->sorted));
	group->hosts = calloc(size, sizeof(*group->hosts));
	if (!group->sorted || !group->hosts)
		return -FI_ENOMEM;
	ret = survey(group, (uint32_t)size, &rank, &by_service);
	if (!ret)
		ret = weft_team_set(&group->team, (uint32_t)size, rank, NULL);
	if (ret || rank == WEFT_NOBODY)
		return ret;
	ret = by_service ? count_joins_by_pair(group)
			 : count_join(group, group->tag, &group->tag);
	return ret ? ret : weft_group_prepare_news(group);
}

/* Members tell each other where they are. */
static int post_join(struct weft_group *group)
{
	uint64_t *own = &group->hosts[group->team.rank];
	struct weft_coll_call call = {.shape = {FI_ALLGATHER, FI_UINT64,
						.count = 1,
						.size = sizeof(*own)}};

	*own = host_word();
	weft_buffer_set(&call.in, own, sizeof(*own));
	weft_buffer_set(&call.out, group->hosts,
			group->team.size * sizeof(*own));
	return weft_group_post(group, &call);
}

int weft_group_join(struct weft_ep *ep, fi_addr_t address, fi_addr_t *members,
		    size_t count, struct fid *fid, void *context)
{
	struct weft_group *group = calloc(1, sizeof(*group));
	int ret;

	if (!group) {
		free(members);
		return -FI_ENOMEM;
	}
	group->ep = ep;
	group->members = members;
	group->fid = fid;
	group->context = context;
	group->broken_from = group->told_from = UINT64_MAX;
	TAILQ_INIT(&group->ops);
	/* So that posting the join cannot fail. */
	group->spare = malloc(sizeof(*group->spare));
	ret = group->spare ? prepare(group, count) : -FI_ENOMEM;
	if (ret) {
		group_free(group);
		return ret;
	}
	weft_multimap_add(&ep->coll.groups, &group->by_address, address);
	/* All of a parent group may join a set that has only some of them. */
	if (group->team.rank != WEFT_NOBODY)
		return post_join(group);
	weft_group_end_join(group, 0);
	return 0;
}

void weft_group_end_join(struct weft_group *group, int status)
{
	struct weft_team *team = &group->team;
	struct weft_ep *ep = group->ep;

	if (!status && team->rank != WEFT_NOBODY &&
	    (status =
		     weft_team_set(team, team->size, team->rank, group->hosts)))
		weft_group_break(group, 1, status, "out of memory");
	free(group->hosts);
	group->hosts = NULL;
	if (group->fid && !group->closing)
		ep->post_event(ep,
			       &(struct weft_event){.type = FI_JOIN_COMPLETE,
						    .fid = group->fid,
						    .context = group->context,
						    .status = status,
						    .text = group->why});
}

static void remove_group(struct weft_keyed *keyed, void *unused)
{
	struct weft_group *group =
		weft_container(keyed, struct weft_group, by_address);

	weft_multimap_remove(&group->ep->coll.groups, keyed);
	group_free(group);
}

void weft_group_close(struct weft_ep *ep, fi_addr_t address)
{
	struct weft_group *group;
	uint64_t since = 0;

	weft_lock_seize(&ep->lock);
	while ((group = weft_group_find(ep, address))) {
		bool deaf = weft_group_stop_listening(group);
		int found;

		if (!TAILQ_EMPTY(&group->ops))
			weft_group_break(group,
					 TAILQ_FIRST(&group->ops)->number,
					 -FI_ECANCELED, "the group was closed");
		weft_groups_run(ep);
		if (TAILQ_EMPTY(&group->ops) && deaf)
			break;
		found = weft_progress_all(ep);
		weft_lock_release(&ep->lock);
		weft_backoff(&since, found);
		weft_lock_seize(&ep->lock);
	}
	if (group && !group->tags) {
		weft_unexpected_drop_collective(ep, group->tag);
		weft_unexpected_drop_collective(ep, group->tag | 1);
	}
	if (group)
		remove_group(&group->by_address, NULL);
	weft_lock_release(&ep->lock);
}

static int coll_open(struct weft_ep *ep)
{
	TAILQ_INIT(&ep->coll.runnable);
	return 0;
}

static void remove_count(struct weft_keyed *keyed, void *joins)
{
	weft_multimap_remove(joins, keyed);
	free(weft_container(keyed, struct join_count, keyed));
}

/* msg/ has closed before, which has ended every step. */
static void coll_close(struct weft_ep *ep)
{
	weft_multimap_visit(&ep->coll.groups, remove_group, NULL);
	weft_multimap_visit(&ep->coll.joins, remove_count, &ep->coll.joins);
	coll_open(ep);
}

const struct weft_protocol weft_coll_protocol = {
	.open = coll_open,
	.progress = weft_groups_run,
	.close = coll_close,
};

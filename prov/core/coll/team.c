#include "coll/team.h"

struct place {
	uint64_t host;
	uint32_t rank;
};

static int compare_places(const void *a, const void *b)
{
	const struct place *first = a, *second = b;

	if (first->host != second->host)
		return first->host < second->host ? -1 : 1;
	return (first->rank > second->rank) - (first->rank < second->rank);
}

/* Names each host by its first rank, so that the order does not depend on the
 * words. */
static void sort_places(struct place *places, uint32_t size)
{
	uint64_t host = 0, first = 0;

	qsort(places, size, sizeof(*places), compare_places);
	for (uint32_t i = 0; i < size; i++) {
		if (!i || places[i].host != host)
			first = places[i].rank;
		host = places[i].host;
		places[i].host = first;
	}
	qsort(places, size, sizeof(*places), compare_places);
}

int weft_team_set(struct weft_team *team, uint32_t size, uint32_t rank,
		  const uint64_t *hosts)
{
	struct place *places = calloc(size, sizeof(*places));
	uint32_t *words = calloc(4 * (size_t)size + 1, sizeof(*words));
	uint32_t *old = team->rank_at;

	if (!places || !words) {
		free(places);
		free(words);
		return -FI_ENOMEM;
	}
	for (uint32_t i = 0; i < size; i++)
		places[i] = (struct place){hosts ? hosts[i] : 0, i};
	sort_places(places, size);
	*team = (struct weft_team){size,
				   rank,
				   0,
				   words,
				   words + size,
				   words + 2 * (size_t)size,
				   words + 3 * (size_t)size};
	for (uint32_t i = 0; i < size; i++) {
		if (!i || places[i].host != places[i - 1].host)
			team->host_start[team->host_count++] = i;
		team->rank_at[i] = places[i].rank;
		team->position_of[places[i].rank] = i;
		team->host_of[places[i].rank] = team->host_count - 1;
	}
	team->host_start[team->host_count] = size;
	free(places);
	free(old);
	return 0;
}

void weft_team_destroy(struct weft_team *team)
{
	free(team->rank_at);
}

static uint32_t host_size(const struct weft_team *team, uint32_t host)
{
	return team->host_start[host + 1] - team->host_start[host];
}

uint32_t weft_tree_rank(const struct weft_team *team, uint32_t root,
			uint32_t turned)
{
	uint32_t host = team->host_of[root], start = team->host_start[host];
	uint32_t size = host_size(team, host);

	if (turned >= size)
		return team->rank_at[(start + turned) % team->size];
	return team->rank_at[start +
			     (team->position_of[root] - start + turned) % size];
}

/* The turned position at which a host begins, counting hosts from the root's.
 */
static uint32_t turned_start(const struct weft_team *team, uint32_t root,
			     uint32_t nth)
{
	const uint32_t *start = team->host_start;
	uint32_t first = team->host_of[root];

	if (nth >= team->host_count)
		return team->size;
	return (start[(first + nth) % team->host_count] + team->size -
		start[first]) %
	       team->size;
}

/* Whether index + step is a child of `index` in a binomial tree of `count`. */
static bool has_child(uint32_t index, uint32_t step, uint32_t count)
{
	return !(index & step) && index + step < count;
}

static void add_child(const struct weft_team *team, struct weft_tree *tree,
		      uint32_t from, uint32_t to)
{
	tree->children[tree->count++] = (struct weft_child){
		weft_tree_rank(team, tree->root, from), tree->span, to - from};
	tree->span += to - from;
}

void weft_tree_make(const struct weft_team *team, uint32_t root,
		    struct weft_tree *tree)
{
	uint32_t host = team->host_of[team->rank], hosts = team->host_count;
	uint32_t size = host_size(team, host);
	uint32_t nth = (host + hosts - team->host_of[root]) % hosts;
	uint32_t start = turned_start(team, root, nth);
	uint32_t top = nth ? team->host_start[host] : team->position_of[root];
	uint32_t index = (team->position_of[team->rank] + size - top) % size;

	tree->root = root;
	tree->leads = !index;
	tree->span = 1;
	tree->count = 0;
	for (uint32_t step = 1; has_child(index, step, size); step *= 2)
		add_child(team, tree, start + index + step,
			  start + (uint32_t)weft_min(index + 2 * step, size));
	tree->local_count = tree->count;
	for (uint32_t step = 1; !index && has_child(nth, step, hosts);
	     step *= 2)
		add_child(team, tree, turned_start(team, root, nth + step),
			  turned_start(team, root, nth + 2 * step));
	if (index)
		tree->parent = weft_tree_rank(team, root,
					      start + (index & (index - 1)));
	else if (nth)
		tree->parent = weft_tree_rank(
			team, root, turned_start(team, root, nth & (nth - 1)));
	else
		tree->parent = WEFT_NOBODY;
}

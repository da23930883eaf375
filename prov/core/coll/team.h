/* Where the members of a group are, and the tree that joins them. */
#ifndef WEFT_COLL_TEAM_H
#define WEFT_COLL_TEAM_H

#include "base/common.h"

enum {
	WEFT_TEAM_MAX = 1 << 24,
	/* 24 halvings within a host, and as many between hosts. */
	WEFT_CHILDREN_MAX = 48,
};

#define WEFT_NOBODY UINT32_MAX

/* A *rank* is a member's place in the set.  A *position* is its place when they
 * are sorted by host, and the hosts by their first rank. */
struct weft_team {
	uint32_t size, rank; /* ours */
	uint32_t host_count;
	uint32_t *rank_at;     /* by position */
	uint32_t *position_of; /* by rank */
	uint32_t *host_of;     /* by rank */
	uint32_t *host_start;  /* the first position of each, and then `size` */
};

/* `hosts` has a word for each rank, which is the same for those on one host.
 * NULL puts all on one.  The team starts zeroed, and may be set again. */
int weft_team_set(struct weft_team *team, uint32_t size, uint32_t rank,
		  const uint64_t *hosts);
void weft_team_destroy(struct weft_team *team);

struct weft_child {
	uint32_t rank;
	uint32_t offset, span; /* its subtree, within ours */
};

/* Our part of a binomial tree within each host, under one between the hosts.
 * Positions are turned so that the root comes first, and then each subtree is a
 * run of them. */
struct weft_tree {
	uint32_t root;
	uint32_t parent; /* WEFT_NOBODY at the root */
	bool leads;	 /* we are the top of our host */
	uint32_t span;	 /* the members of our subtree */
	/* Nearest first.  The first `local_count` are on our host. */
	struct weft_child children[WEFT_CHILDREN_MAX];
	uint32_t count, local_count;
};

void weft_tree_make(const struct weft_team *team, uint32_t root,
		    struct weft_tree *tree);
/* The rank at a position that is turned for that root. */
uint32_t weft_tree_rank(const struct weft_team *team, uint32_t root,
			uint32_t turned);

#endif

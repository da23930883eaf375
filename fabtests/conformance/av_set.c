/* fi_av_set(3). */
#include "common.h"

enum {
	COUNT = 6
};

/* An address vector with the numbers below COUNT. */
static struct node *open_vector(void)
{
	struct node *node = OPEN(.caps = FI_COLLECTIVE, .av_type = FI_AV_TABLE,
				 .bare = true);

	RETURNS(fi_av_insertsym(node->av, "127.0.0.1", 1, "7000", COUNT, NULL,
				0, NULL),
		COUNT);
	return node;
}

static struct fid_av_set *open_range(struct node *node, fi_addr_t first,
				     fi_addr_t last, uint64_t stride)
{
	struct fi_av_set_attr attr = {COUNT, first, last, stride, .flags = 0};
	struct fid_av_set *set;

	OK(fi_av_set(node->av, &attr, &set, NULL));
	test_own(&set->fid);
	return set;
}

/* A bit for each member.  There is no other way to ask, and it empties the set.
 */
static unsigned int take_members(struct fid_av_set *set)
{
	unsigned int members = 0;

	for (fi_addr_t number = 0; number < COUNT; number++)
		members |= (unsigned int)!fi_av_set_remove(set, number)
			   << number;
	return members;
}

TEST(av_set, combinations, 1)
{
	struct node *node = open_vector();
	struct fid_av_set *even = open_range(node, 0, 5, 2);
	struct fid_av_set *sets[3];

	for (int i = 0; i < 3; i++)
		sets[i] = open_range(node, 1, 3, 1);
	OK(fi_av_set_union(sets[0], even));
	OK(fi_av_set_intersect(sets[1], even));
	OK(fi_av_set_diff(sets[2], even));
	EQUAL(take_members(sets[0]), 0x1f);
	EQUAL(take_members(sets[1]), 0x04);
	EQUAL(take_members(sets[2]), 0x0a);
	OK(fi_av_set_insert(even, 5));
	RETURNS(fi_av_set_insert(even, 5), -FI_EINVAL);
	EQUAL(take_members(even), 0x35);
}

TEST(av_set, refused, 1, .weft_only = true)
{
	struct node *node = open_vector();
	struct fid_av_set *set = open_range(node, 0, 0, 1), *other;

	RETURNS(fi_av_set_insert(set, COUNT), -FI_EINVAL);
	RETURNS(fi_av_set_union(set, open_range(open_vector(), 0, 1, 1)),
		-FI_EINVAL);
	RETURNS(fi_av_set(node->av,
			  &(struct fi_av_set_attr){.start_addr = 2,
						   .end_addr = 1},
			  &other, NULL),
		-FI_EINVAL);
	RETURNS(fi_close(&node->av->fid), -FI_EBUSY);
}

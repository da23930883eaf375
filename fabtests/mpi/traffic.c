/* Traffic around a ring of nodes, checked where it lands. */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "node.h"

enum {
	LARGE = (1 << 20) + 3,
	REGIONS = 3,
	INCREMENTS = 200,
	ATOMIC_KEY = 100,
};

static int neighbour(const struct node *node, int step)
{
	return (node->party.index + step + node->party.size) % node->party.size;
}

static uint8_t byte_at(size_t offset, int seed)
{
	return (uint8_t)(offset % 251 + seed);
}

static uint8_t *patterned(size_t length, int seed)
{
	uint8_t *data = malloc(length);

	REQUIRE(data);
	for (size_t i = 0; i < length; i++)
		data[i] = byte_at(i, seed);
	return data;
}

static bool has_pattern(const uint8_t *data, size_t length, int seed)
{
	size_t i = 0;

	while (i < length && data[i] == byte_at(i, seed))
		i++;
	return i == length;
}

/* The sizes lie on both sides of a short frame, an eager message and a get. */
void traffic_messages(struct node *node)
{
	static const size_t sizes[] = {8,     3976,  3977,  16384,
				       16385, 32768, 32769, LARGE};
	uint8_t *out = patterned(LARGE, node->party.index);
	uint8_t *in = patterned(LARGE, -1);

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		memset(in, 0, sizes[i]);
		REQUIRE(!fi_recv(node->ep, in, sizes[i], NULL,
				 neighbour(node, -1), NULL));
		REQUIRE(!fi_send(node->ep, out, sizes[i], NULL,
				 neighbour(node, 1), NULL));
		REQUIRE(!node_wait(node) && !node_wait(node));
		REQUIRE(has_pattern(in, sizes[i], neighbour(node, -1)));
	}
	node_barrier(node);
	free(in);
	free(out);
}

static struct fid_mr *offer(struct node *node, void *base, size_t length,
			    uint64_t key)
{
	struct fid_mr *mr;

	REQUIRE(!fi_mr_reg(node->domain, base, length,
			   FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0, &mr,
			   NULL));
	return mr;
}

/* The regions share pages, and are in use at the same time. */
void traffic_rma(struct node *node)
{
	const size_t total = (size_t)REGIONS * LARGE;
	uint8_t *target = patterned(total, -1), *back = patterned(total, -1);
	uint8_t *source = patterned(total, node->party.index);
	struct fid_mr *mrs[REGIONS];

	for (size_t i = 0; i < REGIONS; i++)
		mrs[i] = offer(node, target + i * LARGE, LARGE, i);
	node_barrier(node);
	for (size_t i = 0; i < REGIONS; i++)
		REQUIRE(!fi_write(node->ep, source + i * LARGE, LARGE, NULL,
				  neighbour(node, 1), 0, i, NULL));
	for (size_t i = 0; i < REGIONS; i++)
		REQUIRE(!node_wait(node));
	for (size_t i = 0; i < REGIONS; i++)
		REQUIRE(!fi_read(node->ep, back + i * LARGE, LARGE, NULL,
				 neighbour(node, 1), 0, i, NULL));
	for (size_t i = 0; i < REGIONS; i++)
		REQUIRE(!node_wait(node));
	node_barrier(node);
	REQUIRE(has_pattern(target, total, neighbour(node, -1)));
	REQUIRE(has_pattern(back, total, node->party.index));
	for (size_t i = 0; i < REGIONS; i++)
		REQUIRE(!fi_close(&mrs[i]->fid));
	free(source);
	free(back);
	free(target);
}

union word {
	uint32_t narrow;
	uint64_t wide;
};

static union word word_of(uint32_t value, enum fi_datatype type)
{
	return type == FI_UINT32 ? (union word){.narrow = value}
				 : (union word){.wide = value};
}

static uint32_t value_of(union word word, enum fi_datatype type)
{
	return type == FI_UINT32 ? word.narrow : (uint32_t)word.wide;
}

static uint32_t fetch(struct node *node, enum fi_datatype type, enum fi_op op,
		      uint32_t value)
{
	union word operand = word_of(value, type), old;

	REQUIRE(!fi_fetch_atomic(node->ep, &operand, 1, NULL, &old, NULL, 0, 0,
				 ATOMIC_KEY, type, op, NULL));
	REQUIRE(!node_wait(node));
	return value_of(old, type);
}

static void increment_by_swap(struct node *node, enum fi_datatype type)
{
	uint32_t guess, seen = fetch(node, type, FI_BOR, 0);

	do {
		union word next = word_of(seen + 1, type), old;
		union word expected = word_of(seen, type);

		REQUIRE(!fi_compare_atomic(node->ep, &next, 1, NULL, &expected,
					   NULL, &old, NULL, 0, 0, ATOMIC_KEY,
					   type, FI_CSWAP, NULL));
		REQUIRE(!node_wait(node));
		guess = seen;
		seen = value_of(old, type);
	} while (seen != guess);
}

/* Everybody, its owner included, mixes three operations on one word. */
void traffic_atomics(struct node *node, enum fi_datatype type)
{
	union word *word = calloc(1, sizeof(*word));
	struct fid_mr *mr = offer(node, word, sizeof(*word), ATOMIC_KEY);

	node_barrier(node);
	for (int i = 0; i < INCREMENTS; i++) {
		if ((i + node->party.index) % 2)
			fetch(node, type, FI_SUM, 1);
		else
			increment_by_swap(node, type);
	}
	node_barrier(node);
	REQUIRE(fetch(node, type, FI_ATOMIC_READ, 0) ==
		(uint32_t)(INCREMENTS * node->party.size));
	node_barrier(node);
	REQUIRE(!fi_close(&mr->fid));
	free(word);
}

void traffic_all(struct node *node)
{
	traffic_messages(node);
	traffic_rma(node);
	traffic_atomics(node, FI_UINT32);
	traffic_atomics(node, FI_UINT64);
}

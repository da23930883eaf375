#include "transport/numa.h"

#include <ctype.h>
#include <sched.h>

#include "transport/sysfs.h"

#define NODES "/sys/devices/system/node"

enum {
	CPUS_MAX = 8192,
	TEXT_SIZE = 4096,
};

/* Of CPUs or of nodes. */
struct set {
	cpu_set_t bits[CPUS_MAX / CPU_SETSIZE];
};

/* From "0-3,8". */
static void parse_set(char *text, struct set *set)
{
	*set = (struct set){0};
	while (isdigit((unsigned char)*text)) {
		unsigned long first = strtoul(text, &text, 10), last = first;

		if (*text == '-')
			last = strtoul(text + 1, &text, 10);
		for (; first <= last && first < CPUS_MAX; first++)
			CPU_SET_S(first, sizeof(*set), set->bits);
		text += *text == ',';
	}
}

static bool has(const struct set *set, size_t member)
{
	return CPU_ISSET_S(member, sizeof(*set), set->bits);
}

static bool holds_any(size_t node, const struct set *cpus)
{
	char text[TEXT_SIZE];
	struct set own;

	weft_sysfs_read(text, sizeof(text), NODES "/node%zu/cpulist", node);
	parse_set(text, &own);
	CPU_AND_S(sizeof(own), own.bits, own.bits, cpus->bits);
	return CPU_COUNT_S(sizeof(own), own.bits);
}

/* The file has a number for each node that is online. */
static void shorten(uint8_t *distances, size_t from, const struct set *online)
{
	char text[TEXT_SIZE], *rest = text;

	weft_sysfs_read(text, sizeof(text), NODES "/node%zu/distance", from);
	for (size_t to = 0; to < WEFT_NODES_MAX && *rest; to++) {
		uint8_t distance;

		if (!has(online, to))
			continue;
		distance = (uint8_t)strtoul(rest, &rest, 10);
		if (!distances[to] || distance < distances[to])
			distances[to] = distance;
	}
}

void weft_numa_distances(uint8_t distances[WEFT_NODES_MAX])
{
	struct set cpus, online;
	char text[TEXT_SIZE];

	memset(distances, 0, WEFT_NODES_MAX);
	if (sched_getaffinity(0, sizeof(cpus), cpus.bits))
		return;
	weft_sysfs_read(text, sizeof(text), NODES "/online");
	parse_set(text, &online);
	for (size_t node = 0; node < WEFT_NODES_MAX; node++)
		if (has(&online, node) && holds_any(node, &cpus))
			shorten(distances, node, &online);
}

#include "placement.h"

#include <assert.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guard.h"
#include "link.h"
#include "options.h"

/* Placements differ by 2.5 times or more, and one's own spread is 1.3. */
#define STEADY_RATIO 1.5

const char *const placement_names[] = {"core", "cache", "apart", "mixed"};

enum placement placement_of(double before, double after)
{
	double mean = (before + after) / 2;

	if (!(before < after * STEADY_RATIO && after < before * STEADY_RATIO))
		return PLACEMENT_MIXED;
	if (mean < options.placement_limits[0])
		return PLACEMENT_CORE;
	return mean < options.placement_limits[1] ? PLACEMENT_CACHE
						  : PLACEMENT_APART;
}

static bool is_first_of_core(size_t cpu)
{
	char text[96];
	FILE *siblings;
	bool first;

	snprintf(text, sizeof(text),
		 "/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list",
		 cpu);
	siblings = fopen(text, "re");
	if (!siblings)
		return true;
	first = !fgets(text, sizeof(text), siblings) ||
		strtoul(text, NULL, 10) == cpu;
	fclose(siblings);
	return first;
}

/* Lists the allowed CPUs, one of each core before any second thread. */
static void list_cpus(struct numbers *cpus)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		fail("sched_getaffinity: %s", strerror(errno));
	for (int pass = 0; pass < 2; pass++)
		for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, &allowed) &&
			    cpus->count < LIST_MAX &&
			    is_first_of_core(cpu) == (pass == 0))
				cpus->value[cpus->count++] = cpu;
}

void placement_init(void)
{
	if (!options.cpus.count)
		list_cpus(&options.cpus);
	if (options.cpus.count == 1 && leader && !options.connect)
		note("both processes share one CPU: expect poor figures");
	placement_pin(0, 1);
}

void placement_pin(size_t thread, size_t threads)
{
	const struct numbers *cpus = &options.cpus;

	assert(cpus->count);
	/* Short of CPUs, a process's threads still get one each. */
	size_t step = cpus->count >= 2 * threads ? 2 : 1;
	size_t cpu = cpus->value[(thread * step + !leader) % cpus->count];
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		fail("cannot run on CPU %zu: %s", cpu, strerror(errno));
}

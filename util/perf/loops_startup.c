/* From the first fi_getinfo to the first message, in fresh processes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "link.h"
#include "loops.h"
#include "options.h"

static uint64_t first_message(const char *provider)
{
	static uint64_t memory[2];
	const struct buffers buffers = buffers_init(memory, sizeof(*memory));
	const struct job job = {.iterations = 1, .size = buffers.size};
	uint64_t began, elapsed;
	struct fi_info *info;
	struct site site;
	struct port port;
	struct lane lane;

	/* As its users would: the other providers need not start. */
	setenv("FI_PROVIDER", provider, 1);
	link_barrier();
	began = now_ns();
	info = provider_find(provider,
			     (struct needs){.caps = FI_TAGGED,
					    .threading = options.threading});
	if (!info)
		fail("the provider lacks the model of --threading");
	site_open(&site, info, &buffers);
	port_open(&port, &site);
	lane_open(&lane, &port, 0, false);
	if (leader)
		lane_receive(&lane, lane.groups, buffers.sink, job.size,
			     TAG_DATA);
	else
		lane_send(&lane, lane.groups, buffers.source, job.size);
	lane_wait(&lane, lane.groups);
	elapsed = now_ns() - began;

	lane_meet(&lane);
	link_barrier();
	if (leader)
		buffers_check(&buffers, &job);
	port_close(&port);
	lane_close(&lane);
	site_close(&site);
	fi_freeinfo(info);
	return elapsed;
}

uint64_t loop_startup(const char *provider)
{
	uint64_t *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t elapsed;
	pid_t child;

	if (shared == MAP_FAILED)
		fail("mmap: %s", strerror(errno));
	child = child_fork();
	if (!child) {
		*shared = first_message(provider);
		exit(EXIT_SUCCESS);
	}
	child_wait(child);
	elapsed = *shared;
	munmap(shared, sizeof(*shared));
	return elapsed;
}

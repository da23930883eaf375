#include "lane.h"

#include <stdlib.h>

#include "options.h"

enum {
	SPARE_OPS = 2
};

void lane_open(struct lane *lane, struct port *port, size_t index, bool shared)
{
	*lane = (struct lane){
		.port = port,
		.remote = port_introduce(port),
		.tag = index * TAGS_PER_LANE,
		.inject_size = port->site->info->tx_attr->inject_size,
		.window = options.window,
		.shared = shared,
	};
	for (size_t g = 0; g < COUNT(lane->groups); g++) {
		struct group *group = &lane->groups[g];
		size_t count = lane->window + SPARE_OPS;

		group->ops = allocate(count, sizeof(*group->ops));
		for (size_t i = 0; i < count; i++)
			group->ops[i].group = group;
	}
}

void lane_close(struct lane *lane)
{
	for (size_t g = 0; g < COUNT(lane->groups); g++)
		free(lane->groups[g].ops);
}

void lane_fail(struct lane *lane, ssize_t result)
{
	struct fid_cq *cq = lane->port->cq;
	/* libfabric 2 has a longer entry than these headers may. */
	struct {
		struct fi_cq_err_entry entry;
		uint64_t room[8];
	} error = {0};
	const char *detail;
	char text[512] = "";

	if (result != -FI_EAVAIL || fi_cq_readerr(cq, &error.entry, 0) != 1)
		fail("fi_cq_read: %s", fi_strerror((int)-result));
	detail = fi_cq_strerror(cq, error.entry.prov_errno,
				error.entry.err_data, text, sizeof(text));
	fail("an operation failed: %s (%s)", fi_strerror(abs(error.entry.err)),
	     detail ? detail : text);
}

void lane_retry(struct lane *lane, const char *call, ssize_t result)
{
	static _Thread_local unsigned int spins;

	if (result != -FI_EAGAIN)
		fail("%s: %s", call, fi_strerror(abs((int)result)));
	guard_spin(&spins);
	lane_poll(lane);
}

/* A completion for the send too, lest it wait for progress that never comes
 * once this side turns to something else. */
static ssize_t send_greeting(struct lane *lane)
{
	struct group *group = &lane->groups[0];
	ssize_t result =
		fi_tsend(lane->port->ep, NULL, 0, NULL, lane->remote.address,
			 lane->tag + TAG_MEET, &group->ops[group->posted]);

	if (!result)
		group->posted++;
	return result;
}

static void meet(struct lane *const *lanes, size_t count)
{
	bool sent[2] = {false, false};
	unsigned int spins = 0;
	size_t finished;

	for (size_t i = 0; i < count; i++)
		lane_receive(lanes[i], lanes[i]->groups, NULL, 0, TAG_MEET);
	do {
		finished = 0;
		guard_spin(&spins);
		for (size_t i = 0; i < count; i++) {
			struct group *group = lanes[i]->groups;
			ssize_t result = sent[i] ? 0 : send_greeting(lanes[i]);

			if (result != -FI_EAGAIN)
				require("fi_tsend", result);
			sent[i] = !result;
			lane_poll(lanes[i]);
			finished +=
				sent[i] && group->completed == group->posted;
		}
	} while (finished < count);
	for (size_t i = 0; i < count; i++)
		lane_wait(lanes[i], lanes[i]->groups);
}

void lane_meet(struct lane *lane)
{
	meet(&lane, 1);
}

void lane_meet_crosswise(struct lane *one, struct lane *other)
{
	meet((struct lane *[]){one, other}, 2);
}

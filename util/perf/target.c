#include "target.h"

#include <math.h>

#include "link.h"
#include "options.h"

/* How often a busy target looks whether the leader has finished. */
enum {
	LOOK_NS = 100000
};

/* It never yields: a provider's thread must win the core from it. */
static void compute(struct lane *lane)
{
	uint64_t polled = now_ns(), looked = polled;

	for (;;) {
		uint64_t now = now_ns();

		if ((double)(now - polled) >= options.busy_ns) {
			lane_poll(lane);
			polled = now_ns();
		}
		if (now - looked >= LOOK_NS) {
			guard_check();
			if (link_has_input())
				return;
			looked = now;
		}
	}
}

void target_begin(struct lane *lane)
{
	if (!lane->busy) {
		lane_meet(lane);
		return;
	}
	/* So that a sample shorter than the period differs from "never". */
	if (!leader && isfinite(options.busy_ns))
		lane_poll(lane);
	link_barrier();
}

void target_end(struct lane *lane)
{
	if (!lane->busy) {
		lane_meet(lane);
		return;
	}
	if (!leader)
		compute(lane);
	link_barrier();
}

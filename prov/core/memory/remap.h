/*
 * Keeps peers off the old pages when the application unmaps or moves memory
 * that they have mapped.
 *
 * Such a call returns as soon as the monitor has read its event, and only the
 * event says which pages it changed.  So the monitor holds every gate shut
 * while it reads, and counts a remap in each if the pages were a region's.
 */
#ifndef WEFT_MEMORY_REMAP_H
#define WEFT_MEMORY_REMAP_H

#include "memory/gate.h"
#include "memory/monitor.h"

/* Part of a region.  A zeroed one is not watching. */
struct weft_remap_watch {
	struct weft_interval range;
	LIST_ENTRY(weft_remap_watch) link;
};

/* The next change to the range, which the monitor must be watching, is counted
 * in the gate.  False without memory. */
bool weft_remap_watch(struct weft_remap_watch *watch,
		      struct weft_interval range, struct weft_gate *gate);
void weft_remap_unwatch(struct weft_remap_watch *watch);
/* Before a gate is shut for good or unmapped. */
void weft_remap_forget_gate(const struct weft_gate *gate);

/* Before the monitor's thread starts. */
void weft_remap_prepare(void);
/* That thread calls these around reading events, and for each. */
void weft_remap_hold(void);
void weft_remap_note(struct weft_interval range);
void weft_remap_release(void);

#endif

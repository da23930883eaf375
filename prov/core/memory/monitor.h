/*
 * The memory monitor: learns from the kernel, by userfaultfd, when watched
 * pages are unmapped, moved or discarded.  It sees raw system calls too, and
 * patches nothing.  There is one for the process, and any thread may call it.
 *
 * The changes are numbered from 0, and the latest are kept in a log.
 */
#ifndef WEFT_MEMORY_MONITOR_H
#define WEFT_MEMORY_MONITOR_H

#include "base/common.h"

/* The addresses from `start` up to `end`. */
struct weft_interval {
	uintptr_t start, end;
};

static inline bool weft_intervals_overlap(struct weft_interval a,
					  struct weft_interval b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool weft_interval_covers(struct weft_interval outer,
					struct weft_interval inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

/* Whether this kernel has guard regions.  Installing one discards pages with no
 * event, and removing it leaves no trace. */
bool weft_monitor_misses_guard_regions(void);

/* Lets its thread finish with past events.  Returns whether there is one. */
bool weft_monitor_settle(void);

/* The rest may be called only between a successful open and its close. */
int weft_monitor_open(char *why);
void weft_monitor_close(void);

/* Returns false if pages there could change unseen.  It may log a change. */
bool weft_monitor_watch(struct weft_interval range);
/* Watches whole shared mappings for remap.h, if their file is in tmpfs. */
bool weft_monitor_watch_tmpfs(struct weft_interval mappings);

/* The number of the next change.  Those whose system call has returned are
 * below it. */
uint64_t weft_monitor_count(void);
/* Brings the log up to date for pages that have been watched.  Returns false if
 * a call is still under way: it may have freed an address that another thread
 * has mapped again by now. */
bool weft_monitor_catch_up(struct weft_interval range);
/* Returns false if the log no longer has that change. */
bool weft_monitor_change(uint64_t number, struct weft_interval *range);

#endif

/*
 * What the endpoints of one domain share.
 *
 * Locks are taken in this order: a realm's, service's, queue's or counter's
 * mutex; one engine's lock; the mutex of the regions, the heap or a book.
 */
#ifndef WEFT_PROTOCOL_REALM_H
#define WEFT_PROTOCOL_REALM_H

#include "base/service.h"
#include "dispatch/name.h"
#include "dispatch/selection.h"
#include "dispatch/text.h"
#include "memory/heap.h"
#include "memory/kind.h"
#include "memory/region.h"

struct weft_realm {
	struct weft_settings settings;
	struct weft_selection selection;
	bool serial;	    /* the application makes one data call at a time */
	bool serial_queues; /* or at least for each queue or counter */
	bool biased, host_barrier;
	bool manual;
	unsigned int generation; /* of fork */

	struct weft_regions regions;
	struct weft_heap heap;
	struct weft_kinds kinds;
	pthread_mutex_t device_atomics;
	struct weft_service service;

	pthread_mutex_t mutex;
	LIST_HEAD(, weft_engine) engines;
	LIST_ENTRY(weft_realm) link;
};

/* The caller has set the settings, the selection and what the application
 * promises. */
void weft_realm_init(struct weft_realm *realm, bool hmem);
void weft_realm_destroy(struct weft_realm *realm);
/* Whether it was made before a fork, by the parent. */
bool weft_realm_is_inherited(const struct weft_realm *realm);

/* Polls every engine, for a control call that may be waiting for one. */
int weft_realm_poll(struct weft_realm *realm);

/* Makes sure that what was posted leaves if the process exits without closing.
 * Exit handlers run in reverse, so call it after a transport has set its own.
 */
void weft_realms_watch_exit(bool collective);
/* `wanted` if it is open, or for NULL the oldest that is. */
struct weft_realm *weft_realms_find(const struct weft_realm *wanted);
/* The whole name of an endpoint of this process or, failing that, this host. */
int weft_realms_name(const struct weft_uri *uri, uint64_t timeout,
		     struct weft_name *name, char *why);
/* Stops every service thread. */
void weft_realms_stop(void);

#endif

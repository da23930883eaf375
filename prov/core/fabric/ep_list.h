/* How an endpoint joins and leaves the objects that it is bound to. */
#ifndef WEFT_FABRIC_EP_LIST_H
#define WEFT_FABRIC_EP_LIST_H

#include "base/idle.h"
#include "fabric/domain.h"

/* An endpoint in the list of an address vector, queue or counter. */
struct weft_ep_entry {
	struct weft_ep *ep;    /* its lock lasts as long as the entry */
	atomic_bool left;      /* the endpoint has closed */
	struct weft_ring ring; /* its completions, in a queue's list */
	TAILQ_ENTRY(weft_ep_entry) link;
};

TAILQ_HEAD(weft_ep_entries, weft_ep_entry);

/*
 * The endpoints bound to an address vector, queue or counter.
 *
 * A queue or counter is read without the mutex, by one thread at a time, yet
 * another thread may bind or close an endpoint.  Such a thread only sets
 * `changed`, and the list changes when nobody is reading it.
 */
struct weft_ep_list {
	/* The only entry, if a reader has nothing to change. */
	struct weft_ep_entry *_Atomic sole;
	struct weft_domain *domain;
	bool polled; /* it is a queue's or counter's */
	/* Readers enter `readers`: the application does not keep them apart. */
	bool guarded;
	atomic_bool changed; /* an entry has joined, or can be removed */
	struct weft_lock readers;
	pthread_mutex_t mutex;
	struct weft_ep_entries entries;
	struct weft_ep_entries joining; /* not yet moved to `entries` */
	atomic_uint users;		/* bindings, triggers and sets */
};

/* `polled` is for a queue or counter. */
void weft_ep_list_init(struct weft_ep_list *list, struct fid_domain *domain,
		       bool polled);
/* Returns 0 if the object is to be freed, 1 if it is a parent process's. */
int weft_ep_list_close(struct weft_ep_list *list, const char *object);
/* NULL without memory. */
struct weft_ep_entry *weft_ep_list_join(struct weft_ep_list *list,
					struct weft_ep *ep,
					struct weft_waiter *waiter);
void weft_ep_list_leave(struct weft_ep_list *list, struct weft_ep_entry *entry);
/* For a reader: takes in those that have joined, and removes those that have
 * left and have no completion unread. */
void weft_ep_list_update(struct weft_ep_list *list);

static inline void weft_ep_list_lock(struct weft_ep_list *list)
{
	if (list->guarded)
		weft_lock_enter(&list->readers);
	if (unlikely(atomic_load(&list->changed)))
		weft_ep_list_update(list);
}

static inline void weft_ep_list_unlock(struct weft_ep_list *list)
{
	if (list->guarded)
		weft_lock_leave(&list->readers);
}

/* How long a blocking call polls before it sleeps. */
#define WEFT_SPIN (50 * WEFT_US)

struct weft_av {
	struct fid_av fid;
	struct weft_ep_list list;
	struct weft_av_table table;
	struct weft_eq *eq;
	bool events; /* FI_EVENT: insertions are reported to `eq` */
	/* a remote address has had the network transports loaded */
	atomic_bool preloaded;
	/* An insertion has had an endpoint open what it had put off.  Peers may
	 * now call, so later ones open that as they are enabled. */
	atomic_bool in_use;
	uint8_t context_bits; /* rx_ctx_bits */
	bool read_only;	      /* FI_READ */
	fi_addr_t *map;	      /* the map_addr of a named one, or NULL */
	LIST_HEAD(, weft_av_set) sets; /* under the list's mutex */
};

struct weft_cq {
	struct fid_cq fid;
	struct weft_idle idle;
	/* Reads of `list.sole` that found entries waiting. */
	unsigned int unpolled;
	size_t entry_size;
	struct weft_ep_list list;
	struct weft_waiter waiter;
	atomic_uint signals;   /* calls of fi_cq_signal so far */
	atomic_bool signalled; /* no wait has ended for the last of them */
	struct weft_error *last_error; /* the application may hold its data */
	struct fi_ops_cq ops;
};

struct weft_cntr {
	struct fid_cntr fid;
	struct weft_counter counter;
	/* Any endpoint may change it: it counts for a region or deferred work.
	 */
	atomic_bool polls_domain;
	struct weft_ep_list list;
	struct weft_idle idle;
	_Atomic uint64_t value_seen,
		errors_seen; /* as the application last read them */
};

/* Each is NULL unless `fid` is such an object of that domain. */
struct weft_av *weft_av_of(struct fid *fid, const struct weft_domain *domain);
struct weft_cq *weft_cq_of(struct fid *fid, const struct weft_domain *domain);
struct weft_cntr *weft_cntr_of(struct fid *fid,
			       const struct weft_domain *domain);

#endif

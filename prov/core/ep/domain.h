/*
 * A domain: what its endpoints share.
 *
 * Locks are taken in this order: a domain's or service's mutex, or a queue's or
 * counter's locks; the triggers' `firing`; one endpoint's lock; the mutex of
 * the regions, the registrar, the heap, the triggers, an acceptor or an address
 * table.
 */
#ifndef WEFT_EP_DOMAIN_H
#define WEFT_EP_DOMAIN_H

#include "base/trigger.h"
#include "cm/cm_msg.h"
#include "cm/uri.h"
#include "ep/registrar.h"
#include "memory/heap.h"
#include "memory/kind.h"
#include "memory/mr.h"
#include "transport/pd.h"

struct weft_domain {
	struct fid_domain fid;
	struct weft_fabric *fabric;
	atomic_uint users; /* objects opened on it */
	struct weft_eq *eq;
	bool reports_registrations; /* `eq` was bound with FI_REG_MR */

	uint32_t format;	/* of the application's addresses */
	bool virtual_addresses; /* FI_MR_VIRT_ADDR */
	bool prov_key;		/* FI_MR_PROV_KEY */
	bool described; /* FI_MR_HMEM: device memory comes with a descriptor */
	bool connected; /* it was opened for FI_EP_MSG */
	bool thread_domain;	/* FI_THREAD_DOMAIN */
	bool thread_completion; /* that, or FI_THREAD_COMPLETION */
	bool manual;		/* data progress is not FI_PROGRESS_AUTO */
	bool triggered; /* FI_TRIGGER: reading a queue or counter fires them */
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
	size_t auth_key_size;
	struct weft_settings settings;
	struct weft_selection selection;

	bool biased;		 /* locks may have a bias */
	bool host_barrier;	 /* WEFT_BARRIER_HOST reaches this process */
	unsigned int generation; /* weft_fork_generation when it was opened */

	struct weft_pds pds;
	struct weft_registrar registrar;
	struct weft_mr_table mrs;
	struct weft_heap heap;
	struct weft_kinds kinds;
	/* held for each atomic on device memory */
	pthread_mutex_t device_atomics;
	struct weft_service service;
	struct weft_triggers triggers;

	/* Held by fi_av_remove, which alone holds the locks of several
	 * endpoints. */
	pthread_mutex_t removing;
	/* Read-locked to close a region, so that a writer may work on regions
	 * that it does not own. */
	pthread_rwlock_t closing_regions;
	pthread_mutex_t mutex; /* guards `eps` */
	LIST_HEAD(, weft_ep) eps;
	LIST_ENTRY(weft_domain) link; /* among the process's domains */
};

static inline struct weft_domain *weft_domain_of(struct fid_domain *fid)
{
	return weft_container(fid, struct weft_domain, fid);
}

/* The caller has set the settings, the selection and what the application
 * promises. */
void weft_domain_init(struct weft_domain *domain, const struct weft_host *host,
		      bool hmem);
void weft_domain_destroy(struct weft_domain *domain);
/* Whether it was made before a fork, by the parent. */
bool weft_domain_is_inherited(const struct weft_domain *domain);

/* Polls every endpoint, for a control call that may be waiting for one. */
int weft_domain_poll(struct weft_domain *domain);

/* Makes sure that what was posted leaves if the process exits without closing.
 * Exit handlers run in reverse, so call it after a transport has set its own.
 */
void weft_domains_watch_exit(bool collective);
/* The first of the process's domains.  None opens or closes until the unlock.
 */
struct weft_domain *weft_domains_lock(void);
void weft_domains_unlock(void);
/* `wanted` if it is open, or for NULL the oldest that is. */
struct fid_domain *weft_domains_find(const struct fid_domain *wanted);
/* The whole name of an endpoint of this process or, failing that, this host. */
int weft_domains_resolve_uri(const struct weft_uri *uri, uint64_t timeout,
			     struct weft_name *name, char *why);
/* Stops every service thread. */
void weft_domains_stop(void);

#endif

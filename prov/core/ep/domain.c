#include "ep/domain.h"

#include "base/fast.h"
#include "base/fork.h"
#include "ep/grace.h"
#include "ep/linger.h"
#include "ep/progress.h"
#include "ep/registration.h"
#include "rail/rail.h"

static pthread_mutex_t domains_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_domain) domains;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;

/* A child has none of its parent's domains. */
static void forget_domains(void)
{
	pthread_mutex_init(&domains_mutex, NULL);
	LIST_INIT(&domains);
}

static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, forget_domains);
}

void weft_domain_init(struct weft_domain *domain, const struct weft_host *host,
		      bool hmem)
{
	/* Enabling barriers is far cheaper before a second thread exists. */
	domain->biased = weft_fast(WEFT_FAST_BIAS) &&
			 weft_membarrier_register(WEFT_BARRIER_PROCESS);
	domain->host_barrier = weft_membarrier_register(WEFT_BARRIER_HOST);
	domain->generation = weft_fork_generation();
	domain->pds.settings = &domain->settings;
	domain->pds.open_rails = weft_rails_open;
	weft_pds_init(&domain->pds, &domain->selection, host);
	weft_registrar_init(domain);
	weft_mr_table_init(&domain->mrs);
	weft_heap_init(&domain->heap);
	weft_kinds_init(&domain->kinds, hmem);
	weft_service_init(&domain->service);
	weft_triggers_init(&domain->triggers, &domain->service);
	pthread_mutex_init(&domain->device_atomics, NULL);
	pthread_mutex_init(&domain->removing, NULL);
	pthread_rwlock_init(&domain->closing_regions, NULL);
	pthread_mutex_init(&domain->mutex, NULL);

	pthread_once(&fork_once, watch_fork);
	pthread_mutex_lock(&domains_mutex);
	LIST_INSERT_HEAD(&domains, domain, link);
	pthread_mutex_unlock(&domains_mutex);
}

void weft_domain_destroy(struct weft_domain *domain)
{
	pthread_mutex_lock(&domains_mutex);
	LIST_REMOVE(domain, link);
	pthread_mutex_unlock(&domains_mutex);

	weft_triggers_destroy(&domain->triggers);
	weft_service_destroy(&domain->service);
	weft_registrar_destroy(domain);
	weft_pds_destroy(&domain->pds);
	weft_kinds_destroy(&domain->kinds);
	weft_heap_destroy(&domain->heap);
	weft_mr_table_destroy(&domain->mrs);
	pthread_mutex_destroy(&domain->device_atomics);
	pthread_mutex_destroy(&domain->mutex);
	pthread_mutex_destroy(&domain->removing);
	pthread_rwlock_destroy(&domain->closing_regions);
}

bool weft_domain_is_inherited(const struct weft_domain *domain)
{
	return domain->generation != weft_fork_generation();
}

int weft_domain_poll(struct weft_domain *domain)
{
	struct weft_ep *ep;
	int found = 0;

	pthread_mutex_lock(&domain->mutex);
	LIST_FOREACH(ep, &domain->eps, link) {
		weft_lock_seize(&ep->lock);
		found += weft_progress_all(ep);
		weft_lock_release(&ep->lock);
	}
	pthread_mutex_unlock(&domain->mutex);
	return found;
}

/* Libraries are about to be torn down, so the service thread leaves them be. */
static void depart(struct weft_domain *domain)
{
	struct weft_ep *ep;

	LIST_FOREACH(ep, &domain->eps, link)
		if (!ep->exiting)
			weft_linger(ep, false, NULL);
	LIST_FOREACH(ep, &domain->eps, link) {
		if (!weft_lock_seize_by(&ep->lock,
					weft_now() + WEFT_EXIT_LOCK_PATIENCE))
			continue;
		ep->exiting = true;
		weft_progress_update_mode(ep);
		weft_lock_release(&ep->lock);
	}
}

/* Exit may have been called with any lock held. */
static bool lock_at_exit(pthread_mutex_t *mutex)
{
	uint64_t deadline = weft_now() + WEFT_EXIT_LOCK_PATIENCE;

	while (pthread_mutex_trylock(mutex)) {
		if (weft_now() > deadline)
			return false;
		weft_nap(100 * WEFT_US);
	}
	return true;
}

static void linger_at_exit(void)
{
	struct weft_domain *domain;

	weft_grace_note_exit();
	if (!lock_at_exit(&domains_mutex))
		return;
	LIST_FOREACH(domain, &domains, link) {
		if (!lock_at_exit(&domain->mutex))
			continue;
		depart(domain);
		pthread_mutex_unlock(&domain->mutex);
	}
	pthread_mutex_unlock(&domains_mutex);
}

void weft_domains_watch_exit(bool collective)
{
	static atomic_bool watching[2];

	if (!atomic_exchange(&watching[collective], true))
		atexit(linger_at_exit);
}

struct weft_domain *weft_domains_lock(void)
{
	pthread_mutex_lock(&domains_mutex);
	return LIST_FIRST(&domains);
}

void weft_domains_unlock(void)
{
	pthread_mutex_unlock(&domains_mutex);
}

struct fid_domain *weft_domains_find(const struct fid_domain *wanted)
{
	struct fid_domain *found = NULL;
	struct weft_domain *domain;

	pthread_mutex_lock(&domains_mutex);
	LIST_FOREACH(domain, &domains, link)
		if (!wanted || &domain->fid == wanted)
			found = &domain->fid;
	pthread_mutex_unlock(&domains_mutex);
	return found;
}

static bool find_name(struct weft_domain *domain, uint64_t endpoint,
		      struct weft_name *name)
{
	struct weft_ep *ep;

	pthread_mutex_lock(&domain->mutex);
	LIST_FOREACH(ep, &domain->eps, link)
		if (ep->listener.incarnation == endpoint)
			break;
	if (ep)
		*name = ep->listener.name;
	pthread_mutex_unlock(&domain->mutex);
	return ep;
}

int weft_domains_resolve_uri(const struct weft_uri *uri, uint64_t timeout,
			     struct weft_name *name, char *why)
{
	struct weft_domain *domain;

	if (uri->is_whole) {
		*name = uri->whole;
		return 0;
	}
	pthread_mutex_lock(&domains_mutex);
	LIST_FOREACH(domain, &domains, link)
		if (find_name(domain, uri->endpoint, name))
			break;
	pthread_mutex_unlock(&domains_mutex);
	return domain ? 0 : weft_name_ask(uri->endpoint, timeout, name, why);
}

void weft_domains_stop(void)
{
	struct weft_domain *domain;

	if (!lock_at_exit(&domains_mutex))
		return;
	LIST_FOREACH(domain, &domains, link)
		weft_service_stop(&domain->service);
	pthread_mutex_unlock(&domains_mutex);
}

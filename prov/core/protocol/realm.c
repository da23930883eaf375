#include "protocol/realm.h"

#include "base/fork.h"
#include "protocol/depart.h"
#include "protocol/progress.h"

static pthread_mutex_t realms_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_realm) realms;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;

/* A child has none of its parent's realms. */
static void forget_realms(void)
{
	pthread_mutex_init(&realms_mutex, NULL);
	LIST_INIT(&realms);
}

static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, forget_realms);
}

void weft_realm_init(struct weft_realm *realm, bool hmem)
{
	/* Enabling barriers is far cheaper before a second thread exists. */
	realm->biased = realm->serial_queues &&
			weft_barrier_enable(WEFT_BARRIER_PROCESS);
	realm->host_barrier = weft_barrier_enable(WEFT_BARRIER_HOST);
	realm->generation = weft_fork_generation();
	weft_regions_init(&realm->regions);
	weft_heap_init(&realm->heap);
	weft_kinds_init(&realm->kinds, hmem);
	weft_service_init(&realm->service);
	pthread_mutex_init(&realm->device_atomics, NULL);
	pthread_mutex_init(&realm->mutex, NULL);

	pthread_once(&fork_once, watch_fork);
	pthread_mutex_lock(&realms_mutex);
	LIST_INSERT_HEAD(&realms, realm, link);
	pthread_mutex_unlock(&realms_mutex);
}

void weft_realm_destroy(struct weft_realm *realm)
{
	pthread_mutex_lock(&realms_mutex);
	LIST_REMOVE(realm, link);
	pthread_mutex_unlock(&realms_mutex);

	weft_service_destroy(&realm->service);
	weft_kinds_destroy(&realm->kinds);
	weft_heap_destroy(&realm->heap);
	weft_regions_destroy(&realm->regions);
	pthread_mutex_destroy(&realm->device_atomics);
	pthread_mutex_destroy(&realm->mutex);
}

bool weft_realm_is_inherited(const struct weft_realm *realm)
{
	return realm->generation != weft_fork_generation();
}

int weft_realm_poll(struct weft_realm *realm)
{
	struct weft_engine *engine;
	int found = 0;

	pthread_mutex_lock(&realm->mutex);
	LIST_FOREACH(engine, &realm->engines, link) {
		weft_lock_seize(&engine->lock);
		found += weft_progress_all(engine);
		weft_lock_release(&engine->lock);
	}
	pthread_mutex_unlock(&realm->mutex);
	return found;
}

/* Libraries are about to be torn down, so the service thread leaves them be. */
static void depart(struct weft_realm *realm)
{
	struct weft_engine *engine;

	LIST_FOREACH(engine, &realm->engines, link)
		if (!engine->exiting)
			weft_depart(engine, false, NULL);
	LIST_FOREACH(engine, &realm->engines, link) {
		if (!weft_lock_seize_by(&engine->lock,
					weft_now() + WEFT_EXIT_LOCK_PATIENCE))
			continue;
		engine->exiting = true;
		weft_progress_tether(engine);
		weft_lock_release(&engine->lock);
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

static void on_exit_depart(void)
{
	struct weft_realm *realm;

	if (!lock_at_exit(&realms_mutex))
		return;
	LIST_FOREACH(realm, &realms, link) {
		if (!lock_at_exit(&realm->mutex))
			continue;
		depart(realm);
		pthread_mutex_unlock(&realm->mutex);
	}
	pthread_mutex_unlock(&realms_mutex);
}

void weft_realms_watch_exit(bool collective)
{
	static atomic_bool watching[2];

	if (!atomic_exchange(&watching[collective], true))
		atexit(on_exit_depart);
}

struct weft_realm *weft_realms_find(const struct weft_realm *wanted)
{
	struct weft_realm *realm, *found = NULL;

	pthread_mutex_lock(&realms_mutex);
	LIST_FOREACH(realm, &realms, link)
		if (!wanted || realm == wanted)
			found = realm;
	pthread_mutex_unlock(&realms_mutex);
	return found;
}

static bool find_name(struct weft_realm *realm, uint64_t endpoint,
		      struct weft_name *name)
{
	struct weft_engine *engine;

	pthread_mutex_lock(&realm->mutex);
	LIST_FOREACH(engine, &realm->engines, link)
		if (engine->station.incarnation == endpoint)
			break;
	if (engine)
		*name = engine->station.name;
	pthread_mutex_unlock(&realm->mutex);
	return engine;
}

int weft_realms_name(const struct weft_uri *uri, uint64_t timeout,
		     struct weft_name *name, char *why)
{
	struct weft_realm *realm;

	if (uri->whole.job) {
		*name = uri->whole;
		return 0;
	}
	pthread_mutex_lock(&realms_mutex);
	LIST_FOREACH(realm, &realms, link)
		if (find_name(realm, uri->endpoint, name))
			break;
	pthread_mutex_unlock(&realms_mutex);
	return realm ? 0 : weft_name_ask(uri->endpoint, timeout, name, why);
}

void weft_realms_stop(void)
{
	struct weft_realm *realm;

	if (!lock_at_exit(&realms_mutex))
		return;
	LIST_FOREACH(realm, &realms, link)
		weft_service_stop(&realm->service);
	pthread_mutex_unlock(&realms_mutex);
}

#include "rma/mr_move.h"

#include "base/log.h"
#include "ep/progress.h"
#include "ep/registration.h"
#include "memory/move.h"

/* A domain stops moving regions once this many have had a shorter life. */
#define SHORT_LIFE WEFT_SECOND
#define SHORT_LIVES_MAX 8
/* For a lock, and for transfers to end. */
#define PATIENCE (200 * WEFT_MS)

enum {
	/* glibc keeps a thread's arena at the start of such a block. */
	ARENA_ALIGNMENT = 64 << 20,
	ARENA_OFFSET_MAX = 256,
	THREAD_LOOKS = 4,
};

/* Work to do while nothing of Weft's runs in the process. */
struct pause {
	struct weft_interval pages;
	struct weft_moved *move; /* to undo; or NULL, and then the new one */
	uint64_t deadline;
	size_t threads; /* the caller and Weft's own */
	bool in_domain; /* a domain's own memory is on those pages */
	bool passing;	/* the refusal may not last */
};

static const char *pause_domains(struct pause *pause,
				 struct weft_domain *domain);

static uint64_t status_number(const char *field)
{
	uint64_t number = UINT64_MAX;
	struct weft_lines lines;

	if (!weft_lines_open(&lines, "/proc/self/status"))
		return number;
	for (const char *line; (line = weft_lines_next(&lines));)
		if (!strncmp(line, field, strlen(field)))
			number = strtoull(line + strlen(field), NULL, 10);
	weft_lines_close(&lines);
	return number;
}

/* A thread is still counted for a moment after it has been joined. */
static bool is_alone(const struct pause *pause)
{
	size_t ours = pause->threads + weft_monitor_settle();

	for (int i = 0; i < THREAD_LOOKS; i++) {
		if (status_number("Threads:") == ours)
			return true;
		weft_nap(100 * WEFT_US);
	}
	return false;
}

static const char *act(struct pause *pause)
{
	/* A service thread writes to its mutex as it waits for it. */
	bool alone = is_alone(pause) && !pause->in_domain;

	if (pause->move) {
		weft_move_out(pause->move, alone);
		return NULL;
	}
	if (pause->in_domain)
		return "it shares a page with Weft's own data";
	if (!alone)
		return "the process has other threads, whose writes could be "
		       "lost";
	if (status_number("VmPin:"))
		return "the process has pinned memory, which a device could "
		       "write to";
	pause->move = weft_move_in(pause->pages);
	if (!pause->move && errno == EFBIG)
		return "the size of files is limited (ulimit -f)";
	return pause->move ? NULL : strerror(errno);
}

/* A peer or a NIC writes to pages that it has pinned, which no mapping stops.
 */
static bool has_transfers(const struct weft_ep *ep)
{
	const struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		if (!TAILQ_EMPTY(&peer->inflight))
			return true;
	return false;
}

static bool has_neighbour(struct weft_domain *domain,
			  struct weft_interval pages)
{
	const struct weft_mr *mr;

	pthread_mutex_lock(&domain->registrar.mutex);
	LIST_FOREACH(mr, &domain->registrar.host_regions, link)
		if ((mr->looked_up || mr->pinning ||
		     !TAILQ_EMPTY(&mr->registrations)) &&
		    weft_mr_overlaps(mr, pages.start, pages.end))
			break;
	pthread_mutex_unlock(&domain->registrar.mutex);
	return mr;
}

static const char *busy(struct pause *pause)
{
	pause->passing = true;
	return "transfers are under way";
}

static const char *pause_eps(struct pause *pause, struct weft_domain *domain)
{
	const char *refusal = NULL;
	struct weft_ep *stop, *ep;

	LIST_FOREACH(stop, &domain->eps, link) {
		if (!weft_lock_seize_by(&stop->lock, pause->deadline))
			break;
		if (has_transfers(stop))
			refusal = busy(pause);
	}
	if (stop)
		refusal = busy(pause);
	if (!refusal && has_neighbour(domain, pause->pages))
		refusal = "it shares a page with a region that is in use";
	if (!refusal)
		refusal = pause_domains(pause, LIST_NEXT(domain, link));
	for (ep = LIST_FIRST(&domain->eps); ep != stop;
	     ep = LIST_NEXT(ep, link))
		weft_lock_release(&ep->lock);
	return refusal;
}

/* These locks have no order among them, so none is waited for. */
static const char *pause_domains(struct pause *pause,
				 struct weft_domain *domain)
{
	if (!domain)
		return act(pause);
	pthread_mutex_t *mutexes[] = {&domain->removing, &domain->service.mutex,
				      &domain->mutex};
	const char *refusal;
	size_t held = 0;

	while (held < weft_count(mutexes) &&
	       !pthread_mutex_trylock(mutexes[held]))
		held++;
	if (held < weft_count(mutexes)) {
		refusal = busy(pause);
	} else {
		pause->threads += domain->service.running;
		pause->in_domain |= weft_intervals_overlap(
			pause->pages,
			(struct weft_interval){
				(uintptr_t)&domain->service,
				(uintptr_t)(&domain->service + 1)});
		refusal = pause_eps(pause, domain);
	}
	while (held)
		pthread_mutex_unlock(mutexes[--held]);
	return refusal;
}

/* Moves the pages, or undoes *move.  Returns NULL, or why it has not. */
static const char *while_paused(struct weft_domain *domain,
				struct weft_interval pages,
				struct weft_moved **move, uint64_t patience)
{
	uint64_t deadline = weft_now() + patience, since = 0;

	for (;;) {
		struct pause pause = {pages, *move, deadline, .threads = 1};
		const char *refusal =
			pause_domains(&pause, weft_domains_lock());

		weft_domains_unlock();
		*move = pause.move;
		if (!pause.passing || weft_now() > deadline)
			return refusal;
		weft_backoff(&since, weft_domain_poll(domain));
	}
}

/* A forked child resets an arena before it has its copy.  The block that holds
 * one begins with a pointer to it. */
static bool has_arena(uintptr_t page)
{
	return !(page % ARENA_ALIGNMENT) &&
	       *(const uintptr_t *)page - page < ARENA_OFFSET_MAX;
}

static const char *check(const struct weft_mr *mr, struct weft_interval pages)
{
	const char *refusal;

	if (weft_mr_is_scattered(mr))
		return "it has several pieces";
	if (!weft_buffer_is_plain(&mr->memory) || mr->dmabuf >= 0)
		return "it is a device's memory";
	if (!pages.start || pages.end <= pages.start)
		return "it is not all mapped";
	if (mr->domain->registrar.short_lives >= SHORT_LIVES_MAX)
		return "this domain's regions are short-lived";
	if (!weft_registrar_monitor(&mr->domain->registrar))
		return "userfaultfd is not available";
	refusal = weft_move_check(pages);
	if (!refusal &&
	    pages.start != (uintptr_t)weft_buffer_base(&mr->memory) &&
	    has_arena(pages.start))
		return "it shares a page with an arena of malloc";
	return refusal;
}

static struct weft_interval pages_of(const struct weft_mr *mr)
{
	char *start = weft_buffer_base(&mr->memory);
	char *end = (char *)((uintptr_t)start + mr->bounds.length);

	weft_heap_round_out(&start, &end);
	return (struct weft_interval){(uintptr_t)start, (uintptr_t)end};
}

static bool is_shared(struct weft_interval pages)
{
	struct weft_mapping mapping;

	return weft_mapping_at(pages.start, &mapping) && mapping.shared &&
	       weft_interval_covers(mapping.range, pages);
}

void weft_mr_move_in(struct weft_mr *mr)
{
	struct weft_interval pages;
	const char *refusal;

	if (mr->domain->settings.sharing != WEFT_SHARE_ALL ||
	    !(mr->bounds.rights & FI_REMOTE_WRITE) || !mr->bounds.length)
		return;
	pages = pages_of(mr);
	if (is_shared(pages))
		return;
	weft_moves_lock();
	refusal = check(mr, pages);
	if (!refusal)
		refusal = while_paused(mr->domain, pages, &mr->move, PATIENCE);
	weft_moves_unlock();
	mr->offered_at = weft_now();
	if (refusal)
		weft_inform("a region of %zu bytes stays private: %s",
			    mr->memory.length, refusal);
	else
		weft_inform("a region of %zu bytes has moved to shared pages",
			    mr->memory.length);
}

/* Pages that other regions or transfers kept shared get another chance. */
void weft_mr_move_out(struct weft_mr *mr)
{
	struct weft_moved *move;

	if (mr->domain->settings.sharing != WEFT_SHARE_ALL)
		return;
	if (mr->offered_at && weft_now() < mr->offered_at + SHORT_LIFE)
		mr->domain->registrar.short_lives++;
	move = LIST_FIRST(weft_moves_lock());
	if (mr->move)
		mr->move->unwanted = true;
	for (struct weft_moved *next; move; move = next) {
		const char *refusal;
		bool own = move == mr->move;

		next = LIST_NEXT(move, link);
		refusal = move->unwanted
				  ? while_paused(mr->domain, move->pages, &move,
						 own ? PATIENCE : WEFT_MS)
				  : NULL;
		if (refusal && own)
			weft_warn("a closed region's pages stay shared until "
				  "another region closes: %s",
				  refusal);
	}
	weft_moves_unlock();
}

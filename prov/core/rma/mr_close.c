#include "rma/mr_close.h"

#include "base/log.h"
#include "ep/progress.h"
#include "rma/mr_ref.h"

/* A running peer is out of its gate long before. */
#define STRAGGLER_PATIENCE (200 * WEFT_MS)

/* Returns whether every endpoint has settled. */
static bool settle_all(struct weft_domain *domain, struct weft_mr *mr,
		       enum weft_revoke_wait wait)
{
	struct weft_ep *ep;
	bool settled = true;

	pthread_mutex_lock(&domain->mutex);
	LIST_FOREACH(ep, &domain->eps, link) {
		weft_lock_seize(&ep->lock);
		settled &= weft_mr_ref_settle(ep, mr, wait);
		weft_lock_release(&ep->lock);
	}
	pthread_mutex_unlock(&domain->mutex);
	return settled;
}

void weft_mr_revoke(struct weft_domain *domain, struct weft_mr *mr)
{
	uint64_t deadline = weft_now() + domain->settings.timeout, since = 0;
	enum weft_revoke_wait wait = WEFT_AWAIT_ANSWERS;
	struct weft_ep *ep;
	bool mapped = false;

	pthread_mutex_lock(&domain->mutex);
	LIST_FOREACH(ep, &domain->eps, link) {
		weft_lock_seize(&ep->lock);
		mapped |= weft_mr_ref_revoke(ep, mr);
		weft_lock_release(&ep->lock);
	}
	pthread_mutex_unlock(&domain->mutex);
	if (mapped && domain->host_barrier &&
	    weft_barrier_heavy(WEFT_BARRIER_HOST))
		wait = WEFT_AWAIT_GATES;
	while (!settle_all(domain, mr,
			   weft_now() < deadline ? wait : WEFT_AWAIT_NOBODY))
		weft_backoff(&since, weft_domain_poll(domain));
}

void weft_mr_withdraw(struct weft_mr *mr)
{
	weft_mr_revoke(mr->domain, mr);
	/* Those who asked meanwhile were told that atomics cannot be done. */
	if (atomic_exchange(&mr->mechanism, WEFT_MECHANISM_CPU) ==
	    WEFT_MECHANISM_TRANSPORT)
		weft_mr_revoke(mr->domain, mr);
}

/* The region that the endpoint has referred to longest, or NULL. */
static struct weft_mr *oldest_region(struct weft_ep *ep, size_t *count)
{
	struct weft_mr *mr;

	weft_lock_seize(&ep->lock);
	*count = HASH_COUNT(ep->rma.mr_refs);
	mr = ep->rma.mr_refs ? ep->rma.mr_refs->mr : NULL;
	weft_lock_release(&ep->lock);
	return mr;
}

/* References that peers cause meanwhile come last, and need no withdrawing. */
void weft_mr_withdraw_all(struct weft_ep *ep)
{
	size_t left, now;

	pthread_rwlock_wrlock(&ep->domain->closing_regions);
	for (struct weft_mr *mr = oldest_region(ep, &left); mr && left--;
	     mr = oldest_region(ep, &now))
		weft_mr_withdraw(mr);
	pthread_rwlock_unlock(&ep->domain->closing_regions);
}

static bool await_stragglers(const struct weft_mr *mr, uint64_t timeout)
{
	uint64_t deadline = weft_now() + timeout, since = 0;

	while (weft_mr_has_stragglers(mr)) {
		if (weft_now() > deadline)
			return false;
		weft_backoff(&since, 0);
	}
	return true;
}

static int move_pages(struct weft_domain *domain, char *start, char *end)
{
	int ret = weft_heap_unshare(&domain->heap, start, end);

	weft_registrar_unpin_range(
		domain,
		(struct weft_interval){(uintptr_t)start, (uintptr_t)end});
	return ret;
}

/* A peer that is stopped in the middle of a store cannot be kept from ending
 * it. So the memory moves to pages that the peer does not have, if it is Weft's
 * own.  The application's file must stay where it is. */
static int evade_stragglers(struct weft_domain *domain, struct weft_mr *mr)
{
	char *start = weft_buffer_base(&mr->memory), *end;

	if (await_stragglers(mr, STRAGGLER_PATIENCE))
		return 0;
	end = start + mr->bounds.length;
	weft_heap_round_out(&start, &end);
	if (!mr->watch.range.end &&
	    !weft_mr_table_overlap(&domain->mrs, start, end))
		return move_pages(domain, start, end);
	if (await_stragglers(mr, domain->settings.timeout))
		return 0;
	weft_warn(
		"cannot close the region yet: a peer is stopped in the middle "
		"of accessing it, and %s",
		mr->watch.range.end ? "its pages are a shared file's"
				    : "another region in use shares its pages");
	return -FI_EBUSY;
}

int weft_mr_quiesce(struct weft_domain *domain, struct weft_mr *mr)
{
	int ret;

	pthread_rwlock_rdlock(&domain->closing_regions);
	mr->closing = true;
	weft_mr_revoke(domain, mr);
	pthread_rwlock_unlock(&domain->closing_regions);
	ret = evade_stragglers(domain, mr);
	if (!ret)
		weft_mr_forget_stragglers(mr);
	return ret;
}

/* fi_cntr(3). */
#include "base/log.h"
#include "ep/progress.h"
#include "fabric/ep_list.h"

static struct weft_cntr *cntr_of(struct fid_cntr *fid)
{
	return weft_container(fid, struct weft_cntr, fid);
}

static int poll_ep(struct weft_ep *ep, bool hand_over)
{
	int found;

	weft_lock_enter(&ep->lock);
	found = weft_progress(ep);
	if (hand_over)
		weft_progress_hand_over(ep);
	weft_lock_leave(&ep->lock);
	return found;
}

static int poll_eps(struct weft_cntr *cntr, bool hand_over)
{
	struct weft_domain *domain = cntr->list.domain;
	struct weft_ep *ep;
	struct weft_ep_entry *entry;
	int found = 0;

	if (cntr->polls_domain) {
		pthread_mutex_lock(&domain->mutex);
		LIST_FOREACH(ep, &domain->eps, link)
			found += poll_ep(ep, hand_over);
		pthread_mutex_unlock(&domain->mutex);
		return found;
	}
	weft_ep_list_lock(&cntr->list);
	TAILQ_FOREACH(entry, &cntr->list.entries, link)
		found += poll_ep(entry->ep, hand_over);
	weft_ep_list_unlock(&cntr->list);
	return found;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct weft_cntr *cntr = cntr_of(fid);
	int found = poll_eps(cntr, false);
	uint64_t value = weft_counter_collect(&cntr->counter);

	if (found || value != atomic_load_explicit(&cntr->value_seen,
						   memory_order_relaxed))
		weft_idle_reset(&cntr->idle);
	else
		weft_idle_miss(&cntr->idle);
	atomic_store_explicit(&cntr->value_seen, value, memory_order_relaxed);
	return value;
}

static uint64_t note_errors(struct weft_cntr *cntr)
{
	uint64_t errors = atomic_load(&cntr->counter.errors);

	atomic_store_explicit(&cntr->errors_seen, errors, memory_order_relaxed);
	return errors;
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	poll_eps(cntr_of(fid), false);
	return note_errors(cntr_of(fid));
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	weft_counter_add(&cntr_of(fid)->counter, value);
	return 0;
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	weft_counter_set(&cntr_of(fid)->counter, value);
	return 0;
}

static int errors_changed(struct weft_cntr *cntr)
{
	note_errors(cntr);
	weft_counter_wake(&cntr->counter);
	return 0;
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	atomic_fetch_add(&cntr_of(fid)->counter.errors, value);
	return errors_changed(cntr_of(fid));
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	atomic_store(&cntr_of(fid)->counter.errors, value);
	return errors_changed(cntr_of(fid));
}

/* An error that the application has not seen yet ends the wait too, or the
 * threshold would never be reached. */
static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct weft_cntr *cntr = cntr_of(fid);
	struct weft_counter *counter = &cntr->counter;
	uint64_t errors = atomic_load(&cntr->errors_seen);
	uint64_t deadline = 0, spin_until = 0;

	if (atomic_load(&counter->value) >= threshold)
		return 0;
	while (fi_cntr_read(fid) < threshold) {
		uint32_t ticket = weft_waiter_ticket(&counter->waiter);
		uint64_t now = weft_now();

		if (!spin_until) {
			deadline = weft_deadline(timeout);
			spin_until = now + WEFT_SPIN;
		}
		if (atomic_load(&counter->errors) != errors) {
			note_errors(cntr);
			return -FI_EAVAIL;
		}
		if (now >= deadline)
			return -FI_ETIMEDOUT;
		if (now < spin_until)
			continue;
		weft_counter_arm(counter);
		poll_eps(cntr, true);
		/* A manual endpoint wakes only the counters bound to it. */
		if (atomic_load(&counter->value) < threshold &&
		    atomic_load(&counter->errors) == errors)
			weft_waiter_sleep(
				&counter->waiter, ticket,
				cntr->list.domain->selection.manual
					? weft_min(deadline, now + 8 * WEFT_MS)
					: deadline);
	}
	return 0;
}

/* The application may have seen the end of work that is yet to let go of it. */
static void await_ending_work(const struct weft_cntr *cntr)
{
	const struct weft_domain *domain = cntr->list.domain;
	uint64_t deadline = weft_now() + WEFT_SECOND, since = 0;

	while (cntr->list.users && domain->triggers.ending &&
	       !weft_domain_is_inherited(domain) && weft_now() < deadline)
		weft_backoff(&since, 0);
}

static int cntr_close(struct fid *fid)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid);
	int ret;

	await_ending_work(cntr);
	ret = weft_ep_list_close(&cntr->list, "counter");
	if (ret)
		return ret < 0 ? ret : 0;
	weft_triggers_forget(&cntr->counter);
	weft_waiter_destroy(&cntr->counter.waiter);
	free(cntr);
	return 0;
}

static int cntr_control(struct fid *fid, int command, void *argument)
{
	return weft_waiter_control(
		&weft_container(fid, struct weft_cntr, fid)->counter.waiter,
		command, argument);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cntr_close,
	.bind = weft_absent_bind,
	.control = cntr_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

/* With FI_TRIGGER, what a call makes ready fires before it returns. */
#define FIRING(type, name, parameters, arguments)                              \
	static type firing_##name parameters                                   \
	{                                                                      \
		struct weft_triggers *triggers =                               \
			&cntr_of(fid)->list.domain->triggers;                  \
		type ret;                                                      \
                                                                               \
		weft_triggers_expect(triggers);                                \
		ret = cntr_##name arguments;                                   \
		weft_triggers_run(triggers);                                   \
		return ret;                                                    \
	}
FIRING(uint64_t, read, (struct fid_cntr * fid), (fid))
FIRING(uint64_t, readerr, (struct fid_cntr * fid), (fid))
FIRING(int, add, (struct fid_cntr * fid, uint64_t value), (fid, value))
FIRING(int, set, (struct fid_cntr * fid, uint64_t value), (fid, value))
FIRING(int, adderr, (struct fid_cntr * fid, uint64_t value), (fid, value))
FIRING(int, seterr, (struct fid_cntr * fid, uint64_t value), (fid, value))

static struct fi_ops_cntr firing_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = firing_read,
	.readerr = firing_readerr,
	.add = firing_add,
	.set = firing_set,
	.wait = cntr_wait,
	.adderr = firing_adderr,
	.seterr = firing_seterr,
};

struct weft_cntr *weft_cntr_of(struct fid *fid,
			       const struct weft_domain *domain)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid);

	return fid->ops == &fid_ops && cntr->list.domain == domain ? cntr
								   : NULL;
}

int weft_cntr_trywait(struct fid *fid)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid);
	struct weft_counter *counter = &cntr->counter;
	uint64_t value, errors;

	if (fid->ops != &fid_ops || !weft_waiter_is_native(&counter->waiter))
		return -FI_EINVAL;
	weft_waiter_clear(&counter->waiter);
	weft_counter_arm(counter);
	poll_eps(cntr, true);
	value = atomic_load(&counter->value);
	errors = atomic_load(&counter->errors);
	value ^= atomic_exchange(&cntr->value_seen, value);
	errors ^= atomic_exchange(&cntr->errors_seen, errors);
	return value || errors ? -FI_EAGAIN : 0;
}

int weft_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		   struct fid_cntr **result, void *context)
{
	struct weft_cntr *cntr;
	int ret;

	if (!attr || !result)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP) {
		weft_warn("counters count completions, not bytes");
		return -FI_ENOSYS;
	}
	ret = weft_check_flags(attr->flags, 0, "fi_cntr_open");
	if (ret)
		return ret;
	cntr = weft_calloc_lines(sizeof(*cntr));
	ret = cntr ? weft_waiter_init(&cntr->counter.waiter, attr->wait_obj)
		   : -FI_ENOMEM;
	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->fid = (struct fid_cntr){.fid = {.fclass = FI_CLASS_CNTR,
					      .context = context,
					      .ops = &fid_ops},
				      .ops = weft_domain_of(domain)->triggered
						     ? &firing_ops
						     : &cntr_ops};
	weft_ep_list_init(&cntr->list, domain, true);
	weft_idle_init(&cntr->idle, cntr->list.domain->settings.yield);
	*result = &cntr->fid;
	return 0;
}

/* fi_cq(3).  A queue reads the rings of the endpoints bound to it. */
#include "base/fast.h"
#include "ep/progress.h"
#include "fabric/ep_list.h"

/* A reader that always finds entries waiting still polls this often. */
enum {
	POLL_EVERY = 16
};

static struct weft_cq *cq_of(struct fid_cq *fid)
{
	return weft_container(fid, struct weft_cq, fid);
}

/* Stops at an error entry. */
WEFT_INLINE size_t take(struct weft_ring *ring, char *out, size_t count,
			fi_addr_t *sources, size_t entry_size)
{
	const struct weft_cq_entry *entry = &ring->entries[ring->head];
	size_t taken = weft_min(count, ring->tail - ring->head);

	if (unlikely(ring->errors))
		for (size_t i = 0; i < taken; i++)
			if (entry[i].error)
				taken = i;
	for (const struct weft_cq_entry *end = entry + taken; entry < end;
	     entry++) {
		assert(!entry->error);
		memcpy(out, &entry->cq, entry_size);
		out += entry_size;
		if (sources)
			*sources++ = entry->source;
	}
	weft_ring_consume(ring, taken);
	return taken;
}

static bool has_error(const struct weft_ring *ring)
{
	return !weft_ring_empty(ring) && ring->entries[ring->head].error;
}

static void leave(struct weft_cq *cq, struct weft_ep_entry *entry)
{
	if (entry->left && weft_ring_empty(&entry->ring))
		cq->list.changed = true;
	weft_lock_leave(&entry->ep->lock);
}

/* An endpoint with an error goes first next time, so that the next read fails.
 * Otherwise they take turns, and none keeps the others' completions waiting. */
static void reorder(struct weft_ep_entries *entries,
		    struct weft_ep_entry *failed)
{
	struct weft_ep_entry *moved = failed ? failed : TAILQ_FIRST(entries);

	TAILQ_REMOVE(entries, moved, link);
	if (failed)
		TAILQ_INSERT_HEAD(entries, moved, link);
	else
		TAILQ_INSERT_TAIL(entries, moved, link);
}

/* With a count of 0, this only drives progress. */
static ssize_t read_all(struct weft_cq *cq, char *out, size_t count,
			fi_addr_t *sources)
{
	struct weft_ep_entry *entry, *failed = NULL;
	bool waiting = false;
	size_t taken = 0;
	int found = 0;

	weft_ep_list_lock(&cq->list);
	TAILQ_FOREACH(entry, &cq->list.entries, link) {
		weft_lock_enter(&entry->ep->lock);
		found += weft_progress(entry->ep);
		if (taken < count && !failed)
			taken += take(
				&entry->ring, out + taken * cq->entry_size,
				count - taken, sources ? sources + taken : NULL,
				cq->entry_size);
		if (!weft_ring_empty(&entry->ring)) {
			waiting = true;
			if (!failed && has_error(&entry->ring))
				failed = entry;
		}
		leave(cq, entry);
	}
	if (waiting && TAILQ_NEXT(TAILQ_FIRST(&cq->list.entries), link))
		reorder(&cq->list.entries, failed);
	weft_ep_list_unlock(&cq->list);

	if (taken || found)
		weft_idle_reset(&cq->idle);
	else
		weft_idle_miss(&cq->idle);
	if (taken || (waiting && !failed))
		return (ssize_t)taken;
	return failed ? -FI_EAVAIL : -FI_EAGAIN;
}

/* These two have entered the lock of the queue's sole endpoint, and leave it.
 */
WEFT_INLINE ssize_t read_waiting(struct weft_ep_entry *entry, void *out,
				 size_t count, size_t entry_size)
{
	size_t taken = take(&entry->ring, out, count, NULL, entry_size);

	weft_lock_leave_fast(&entry->ep->lock);
	return likely(taken) ? (ssize_t)taken : -FI_EAVAIL;
}

WEFT_INLINE ssize_t read_polled(struct weft_cq *cq, struct weft_ep_entry *entry,
				void *out, size_t count, size_t entry_size)
{
	int found = weft_progress(entry->ep);

	if (!weft_ring_empty(&entry->ring)) {
		weft_idle_reset(&cq->idle);
		return read_waiting(entry, out, count, entry_size);
	}
	weft_lock_leave_fast(&entry->ep->lock);
	if (found)
		weft_idle_reset(&cq->idle);
	else
		weft_idle_miss(&cq->idle);
	return -FI_EAGAIN;
}

WEFT_INLINE struct weft_ep_entry *sole_of(struct weft_cq *cq)
{
	return weft_fast(WEFT_FAST_CQ)
		       ? atomic_load_explicit(&cq->list.sole,
					      memory_order_relaxed)
		       : NULL;
}

WEFT_INLINE bool must_poll(struct weft_cq *cq, const struct weft_ep_entry *sole)
{
	assert(sole == TAILQ_FIRST(&cq->list.entries) &&
	       !TAILQ_NEXT(sole, link));
	return weft_ring_empty(&sole->ring) ||
	       unlikely(!(++cq->unpolled % POLL_EVERY));
}

/* Takes an entry that waits alone, and leaves the lock; or returns false.  A
 * ring starts over when it is empty, so that entry is the first.  On Zen 3 this
 * takes 11% off a fetch-add on mapped memory. */
WEFT_INLINE bool read_lone(struct weft_cq *cq, struct weft_ring *ring,
			   struct weft_lock *lock, void *out, size_t entry_size)
{
	if (ring->tail != 1 || unlikely(ring->entries->error ||
					!((cq->unpolled + 1) % POLL_EVERY)))
		return false;
	cq->unpolled++;
	memcpy(out, &ring->entries->cq, entry_size);
	ring->tail = 0;
	weft_lock_leave_fast(lock);
	return true;
}

/* For any queue, and the only way for one that threads may read at once. */
WEFT_INLINE ssize_t read_any(struct weft_cq *cq, void *out, size_t count,
			     fi_addr_t *sources, size_t entry_size,
			     bool guarded)
{
	struct weft_ep_entry *sole;
	bool empty;
	size_t taken = 0;
	int found = 0;

	if (unlikely(!count ||
		     (guarded && !weft_lock_enter_fast(&cq->list.readers))))
		return read_all(cq, out, count, sources);
	sole = sole_of(cq);
	if (unlikely(!sole || !weft_lock_enter_fast(&sole->ep->lock))) {
		if (guarded)
			weft_lock_leave_fast(&cq->list.readers);
		return read_all(cq, out, count, sources);
	}
	if (must_poll(cq, sole))
		found = weft_progress(sole->ep);
	empty = weft_ring_empty(&sole->ring);
	if (!empty)
		taken = take(&sole->ring, out, count, sources, entry_size);
	weft_lock_leave_fast(&sole->ep->lock);
	if (guarded)
		weft_lock_leave_fast(&cq->list.readers);
	if (empty && !found)
		weft_idle_miss(&cq->idle);
	else
		weft_idle_reset(&cq->idle);
	if (empty)
		return -FI_EAGAIN;
	return likely(taken) ? (ssize_t)taken : -FI_EAVAIL;
}

/* Each format gets its own copy of the loop.  Polling is a function apart, so
 * that taking what is waiting needs no stack frame. */
#define READER(format, entry)                                                  \
	static WEFT_NOINLINE ssize_t poll_##format(struct weft_cq *cq,         \
						   void *out, size_t count,    \
						   struct weft_ep_entry *sole) \
	{                                                                      \
		return read_polled(cq, sole, out, count,                       \
				   sizeof(struct entry));                      \
	}                                                                      \
	static ssize_t read_##format(struct fid_cq *fid, void *out,            \
				     size_t count)                             \
	{                                                                      \
		struct weft_cq *cq = cq_of(fid);                               \
		struct weft_ep_entry *sole = sole_of(cq);                      \
		struct weft_lock *lock = sole ? &sole->ep->lock : NULL;        \
                                                                               \
		if (unlikely(!sole || !count || !weft_lock_enter_fast(lock)))  \
			return read_all(cq, out, count, NULL);                 \
		if (read_lone(cq, &sole->ring, lock, out,                      \
			      sizeof(struct entry)))                           \
			return 1;                                              \
		if (must_poll(cq, sole))                                       \
			return poll_##format(cq, out, count, sole);            \
		return read_waiting(sole, out, count, sizeof(struct entry));   \
	}                                                                      \
	static ssize_t guarded_##format(struct fid_cq *fid, void *out,         \
					size_t count)                          \
	{                                                                      \
		return read_any(cq_of(fid), out, count, NULL,                  \
				sizeof(struct entry), true);                   \
	}
READER(context, fi_cq_entry)
READER(msg, fi_cq_msg_entry)
READER(data, fi_cq_data_entry)
READER(tagged, fi_cq_tagged_entry)

static ssize_t cq_readfrom(struct fid_cq *fid, void *out, size_t count,
			   fi_addr_t *sources)
{
	struct weft_cq *cq = cq_of(fid);

	return read_any(cq, out, count, sources, cq->entry_size,
			cq->list.guarded);
}

static void describe(struct weft_cq *cq, const struct weft_cq_entry *entry,
		     struct fi_cq_err_entry *out)
{
	struct weft_error *error = entry->error;
	uint32_t version = cq->list.domain->fabric->fid.api_version;
	bool sized = FI_VERSION_GE(version, FI_VERSION(1, 5));

	memcpy(out, &entry->cq, sizeof(entry->cq));
	out->olen = error->overflow;
	out->err = error->code;
	/* src_addr, which the headers of 1.17 lack. */
	if (FI_VERSION_GE(version, FI_VERSION(1, 20)))
		memcpy((char *)out +
			       offsetof(struct fi_cq_err_entry, err_data_size) +
			       sizeof(size_t),
		       &entry->source, sizeof(entry->source));
	/* For fi_cq_strerror: only a positive one comes with a text. */
	out->prov_errno = error->code == FI_EADDRNOTAVAIL ? 0 : error->code;
	if (sized && out->err_data_size && out->err_data) {
		size_t room = out->err_data_size;
		char *text = out->err_data;

		out->err_data_size = weft_min(room, error->size);
		memcpy(text, error->data, out->err_data_size);
		if (!error->size)
			out->prov_errno = -error->code;
		else if (out->prov_errno)
			text[out->err_data_size - 1] = '\0';
		weft_error_free(error);
		return;
	}
	out->err_data = error->size ? error->data : NULL;
	if (sized)
		out->err_data_size = error->size;
	weft_error_free(cq->last_error);
	cq->last_error = error;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *out,
			  uint64_t flags)
{
	struct weft_cq *cq = cq_of(fid);
	struct weft_ep_entry *entry;
	bool found = false;

	if (!out)
		return -FI_EINVAL;
	weft_ep_list_lock(&cq->list);
	entry = TAILQ_FIRST(&cq->list.entries);
	for (struct weft_ep_entry *next; entry && !found; entry = next) {
		struct weft_ring *ring = &entry->ring;

		next = TAILQ_NEXT(entry, link);
		weft_lock_enter(&entry->ep->lock);
		found = has_error(ring);
		if (found) {
			/* An entry that we filled last time offers no buffer.
			 */
			if (cq->last_error &&
			    out->err_data == cq->last_error->data)
				out->err_data = NULL;
			struct weft_cq_entry failed = ring->entries[ring->head];

			weft_ring_consume_error(ring);
			describe(cq, &failed, out);
		}
		leave(cq, entry);
	}
	weft_ep_list_unlock(&cq->list);
	return found ? 1 : -FI_EAGAIN;
}

/* Returns whether all is empty, and the next entry will wake the waiter. */
static bool arm(struct weft_cq *cq)
{
	struct weft_ep_entry *entry;
	bool empty = true;

	weft_ep_list_lock(&cq->list);
	TAILQ_FOREACH(entry, &cq->list.entries, link) {
		struct weft_ep *ep = entry->ep;

		weft_lock_enter(&ep->lock);
		weft_progress(ep);
		empty = weft_ring_empty(&entry->ring);
		if (empty) {
			weft_ring_arm(&entry->ring);
			weft_progress_hand_over(ep);
		}
		weft_lock_leave(&ep->lock);
		if (!empty)
			break;
	}
	weft_ep_list_unlock(&cq->list);
	return empty;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *out, size_t count,
			    fi_addr_t *sources, const void *condition,
			    int timeout)
{
	struct weft_cq *cq = cq_of(fid);
	unsigned int signals = atomic_load(&cq->signals);
	ssize_t ret = fi_cq_readfrom(fid, out, count, sources);
	uint64_t deadline, spin_until;
	bool interrupted = false;

	if (ret != -FI_EAGAIN)
		return ret;
	deadline = weft_deadline(timeout);
	spin_until = weft_now() + WEFT_SPIN;
	do {
		uint32_t ticket = weft_waiter_ticket(&cq->waiter);
		uint64_t now = weft_now();

		if ((atomic_load(&cq->signalled) &&
		     atomic_exchange(&cq->signalled, false)) ||
		    atomic_load(&cq->signals) != signals || now >= deadline)
			break;
		if (now > spin_until && arm(cq))
			interrupted = weft_waiter_sleep(&cq->waiter, ticket,
							deadline);
		ret = fi_cq_readfrom(fid, out, count, sources);
	} while (ret == -FI_EAGAIN && !interrupted);
	return ret;
}

static ssize_t cq_sread(struct fid_cq *fid, void *out, size_t count,
			const void *condition, int timeout)
{
	return cq_sreadfrom(fid, out, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct weft_cq *cq = cq_of(fid);

	atomic_store(&cq->signalled, true);
	atomic_fetch_add(&cq->signals, 1);
	weft_waiter_wake(&cq->waiter);
	return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int code, const void *data,
			       char *buffer, size_t size)
{
	const char *text = code > 0 && data ? data : fi_strerror(abs(code));

	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
}

static int cq_close(struct fid *fid)
{
	struct weft_cq *cq = weft_container(fid, struct weft_cq, fid);
	int ret = weft_ep_list_close(&cq->list, "completion queue");

	if (ret)
		return ret < 0 ? ret : 0;
	weft_error_free(cq->last_error);
	weft_waiter_destroy(&cq->waiter);
	free(cq);
	return 0;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return weft_waiter_control(
		&weft_container(fid, struct weft_cq, fid)->waiter, command,
		argument);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.bind = weft_absent_bind,
	.control = cq_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

#define OPS(reader)                                                            \
	{                                                                      \
		.size = sizeof(struct fi_ops_cq), .read = (reader),            \
		.readfrom = cq_readfrom, .readerr = cq_readerr,                \
		.sread = cq_sread, .sreadfrom = cq_sreadfrom,                  \
		.signal = cq_signal, .strerror = cq_strerror                   \
	}
#define FORMAT(format, entry)                                                  \
	{                                                                      \
		sizeof(struct entry),                                          \
		{                                                              \
			OPS(read_##format), OPS(guarded_##format)              \
		}                                                              \
	}

static struct {
	size_t entry_size;
	struct fi_ops_cq ops[2]; /* by whether the list is guarded */
} formats[] = {
	[FI_CQ_FORMAT_CONTEXT] = FORMAT(context, fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = FORMAT(msg, fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = FORMAT(data, fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = FORMAT(tagged, fi_cq_tagged_entry),
};

/* With FI_TRIGGER, what a poll makes ready fires before the read returns. */
static ssize_t firing_readfrom(struct fid_cq *fid, void *out, size_t count,
			       fi_addr_t *sources)
{
	struct weft_triggers *triggers = &cq_of(fid)->list.domain->triggers;
	ssize_t ret;

	weft_triggers_expect(triggers);
	ret = cq_readfrom(fid, out, count, sources);
	weft_triggers_run(triggers);
	return ret;
}

static ssize_t firing_read(struct fid_cq *fid, void *out, size_t count)
{
	return firing_readfrom(fid, out, count, NULL);
}

static struct fi_ops_cq firing_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = firing_read,
	.readfrom = firing_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

struct weft_cq *weft_cq_of(struct fid *fid, const struct weft_domain *domain)
{
	struct weft_cq *cq = weft_container(fid, struct weft_cq, fid);

	return fid->ops == &fid_ops && cq->list.domain == domain ? cq : NULL;
}

int weft_cq_trywait(struct fid *fid)
{
	struct weft_cq *cq = weft_container(fid, struct weft_cq, fid);

	if (fid->ops != &fid_ops || !weft_waiter_is_native(&cq->waiter))
		return -FI_EINVAL;
	weft_waiter_clear(&cq->waiter);
	if (atomic_exchange(&cq->signalled, false))
		return -FI_EAGAIN;
	return arm(cq) ? 0 : -FI_EAGAIN;
}

int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		 struct fid_cq **result, void *context)
{
	struct weft_cq *cq;
	int ret;

	if (!attr || !result || (size_t)attr->format >= weft_count(formats) ||
	    (unsigned int)attr->wait_cond > FI_CQ_COND_THRESHOLD)
		return -FI_EINVAL;
	ret = weft_check_flags(attr->flags, FI_AFFINITY, "fi_cq_open");
	if (ret)
		return ret;
	cq = weft_calloc_lines(sizeof(*cq));
	ret = cq ? weft_waiter_init(&cq->waiter, attr->wait_obj) : -FI_ENOMEM;
	if (ret) {
		free(cq);
		return ret;
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	weft_ep_list_init(&cq->list, domain, true);
	cq->fid = (struct fid_cq){
		.fid = {.fclass = FI_CLASS_CQ,
			.context = context,
			.ops = &fid_ops},
		.ops = weft_domain_of(domain)->triggered
			       ? &firing_ops
			       : &formats[attr->format].ops[cq->list.guarded]};
	cq->entry_size = formats[attr->format].entry_size;
	weft_idle_init(&cq->idle, cq->list.domain->settings.yield);
	*result = &cq->fid;
	return 0;
}

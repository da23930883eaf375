#include "fabric/cq_read.h"

#include "base/fast.h"
#include "ep/progress.h"

/* A reader that always finds entries waiting still polls this often. */
enum {
	POLL_EVERY = 16
};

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
			if (!failed && weft_ring_head_failed(&entry->ring))
				failed = entry;
		}
		weft_cq_leave(cq, entry);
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
		struct weft_cq *cq = weft_cq_from(fid);                        \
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
		return read_any(weft_cq_from(fid), out, count, NULL,           \
				sizeof(struct entry), true);                   \
	}
READER(context, fi_cq_entry)
READER(msg, fi_cq_msg_entry)
READER(data, fi_cq_data_entry)
READER(tagged, fi_cq_tagged_entry)

static ssize_t cq_readfrom(struct fid_cq *fid, void *out, size_t count,
			   fi_addr_t *sources)
{
	struct weft_cq *cq = weft_cq_from(fid);

	return read_any(cq, out, count, sources, cq->entry_size,
			cq->list.guarded);
}

/* With FI_TRIGGER, what a poll makes ready fires before the read returns. */
static ssize_t firing_readfrom(struct fid_cq *fid, void *out, size_t count,
			       fi_addr_t *sources)
{
	struct weft_triggers *triggers =
		&weft_cq_from(fid)->list.domain->triggers;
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

#define FORMAT(format, entry)                                                  \
	{                                                                      \
		sizeof(struct entry), read_##format, guarded_##format          \
	}

void weft_cq_choose_reads(struct weft_cq *cq, enum fi_cq_format format)
{
	static const struct {
		size_t entry_size;
		ssize_t (*read)(struct fid_cq *, void *, size_t);
		ssize_t (*guarded)(struct fid_cq *, void *, size_t);
	} formats[] = {
		[FI_CQ_FORMAT_CONTEXT] = FORMAT(context, fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = FORMAT(msg, fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = FORMAT(data, fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = FORMAT(tagged, fi_cq_tagged_entry),
	};

	cq->entry_size = formats[format].entry_size;
	if (cq->list.domain->triggered) {
		cq->ops.read = firing_read;
		cq->ops.readfrom = firing_readfrom;
	} else {
		cq->ops.read = cq->list.guarded ? formats[format].guarded
						: formats[format].read;
		cq->ops.readfrom = cq_readfrom;
	}
}

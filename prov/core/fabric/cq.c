/* fi_cq(3): opening a queue, its errors, and waiting on it. */
#include "ep/progress.h"
#include "fabric/cq_read.h"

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
	struct weft_cq *cq = weft_cq_from(fid);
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
		found = weft_ring_head_failed(ring);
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
		weft_cq_leave(cq, entry);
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
	struct weft_cq *cq = weft_cq_from(fid);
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
	struct weft_cq *cq = weft_cq_from(fid);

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

static const struct fi_ops_cq ops_but_reads = {
	.size = sizeof(struct fi_ops_cq),
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.bind = weft_absent_bind,
	.control = cq_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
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

	if (!attr || !result ||
	    (unsigned int)attr->format > FI_CQ_FORMAT_TAGGED ||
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
	cq->fid = (struct fid_cq){.fid = {.fclass = FI_CLASS_CQ,
					  .context = context,
					  .ops = &fid_ops},
				  .ops = &cq->ops};
	cq->ops = ops_but_reads;
	weft_cq_choose_reads(cq, attr->format);
	weft_idle_init(&cq->idle, cq->list.domain->settings.yield);
	*result = &cq->fid;
	return 0;
}

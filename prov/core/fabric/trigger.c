#include "fabric/trigger.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "fabric/data.h"

/* A copy of a vector: the application may reuse its own at once. */
struct kept_vector {
	struct fi_rma_iov pieces[WEFT_IOV_LIMIT];
	void *descs[WEFT_IOV_LIMIT];
};

/* A triggered operation or deferred work.  It holds each of its counters. */
struct request {
	struct weft_trigger trigger;
	struct weft_cntr *triggering;
	struct weft_ep *ep; /* NULL for an operation on a counter */
	struct weft_call call;
	struct kept_vector local, remote, compare, result;

	/* Deferred work. */
	bool deferred;
	struct weft_owner owner;
	struct weft_cntr *affected; /* the completion counter, or the operand */
	uint64_t value;		    /* of an operation on a counter */
	bool reports;		    /* FI_COMPLETION was asked for */
	void *context;		    /* for that completion */
	struct weft_triggers *triggers; /* whose mutex guards the rest */
	struct weft_keyed started;
	bool listed;	/* in triggers->started */
	bool discarded; /* its endpoint or context has closed */
};

static struct request *request_of(const struct weft_trigger *trigger)
{
	return weft_container(trigger, struct request, trigger);
}

static void let_go(struct weft_cntr **cntr)
{
	if (*cntr)
		(*cntr)->list.users--;
	*cntr = NULL;
}

static void request_free(struct request *request)
{
	let_go(&request->triggering);
	let_go(&request->affected);
	free(request);
}

static void enter_started(struct request *request)
{
	struct weft_triggers *triggers = request->triggers;

	pthread_mutex_lock(&triggers->mutex);
	weft_multimap_add(&triggers->started, &request->started,
			  (uintptr_t)request->context);
	request->listed = true;
	pthread_mutex_unlock(&triggers->mutex);
}

/* Returns whether anybody still cares for it. */
static bool check_started(struct request *request, bool leaves)
{
	struct weft_triggers *triggers = request->triggers;
	bool wanted;

	pthread_mutex_lock(&triggers->mutex);
	wanted = !request->discarded;
	if (leaves && request->listed) {
		weft_multimap_remove(&triggers->started, &request->started);
		request->listed = false;
	}
	pthread_mutex_unlock(&triggers->mutex);
	return wanted;
}

/* An error that no counter would show is always written to the queue. */
static void on_done(struct weft_owner *owner, struct weft_ep *ep,
		    const struct weft_completion *completion)
{
	struct request *request = weft_container(owner, struct request, owner);
	struct weft_triggers *triggers = request->triggers;
	struct weft_counter *counter =
		request->affected ? &request->affected->counter : NULL;
	struct weft_completion shown = *completion;
	bool last = !(request->call.flags & FI_MULTI_RECV) ||
		    shown.cq.flags & FI_MULTI_RECV;
	bool wanted = check_started(request, last);

	triggers->ending++;
	shown.cq.op_context = request->context;
	if (wanted && (request->reports || (shown.status && !counter)))
		weft_complete(ep, weft_call_direction(&request->call), &shown);
	if (wanted)
		weft_counter_tick(counter, shown.status);
	if (last)
		request_free(request);
	triggers->ending--;
}

/* It was never posted. */
static void fail(struct request *request, int status)
{
	enum weft_direction direction = weft_call_direction(&request->call);
	uint64_t kind = weft_call_kind(&request->call);
	struct weft_completion completion = {
		.cq = {.op_context = request->call.context,
		       .flags = kind | (request->call.flags & FI_MULTI_RECV)},
		.status = status};
	struct weft_ep *ep = request->ep;
	struct weft_ep *told;

	weft_lock_seize(&ep->lock);
	told = weft_ep_reporter(ep);
	if (request->deferred) {
		on_done(&request->owner, told, &completion);
	} else {
		weft_complete(told, direction, &completion);
		weft_counter_tick(
			weft_ep_ctx(told, direction)
				->counters[kind & FI_RECV
						   ? WEFT_CNTR_MSG
						   : weft_tx_counter(kind)],
			status);
		request_free(request);
	}
	weft_lock_release(&ep->lock);
}

static bool is_manual(struct weft_ep *ep)
{
	bool manual;

	weft_lock_seize(&ep->lock);
	manual = ep->rx.is_shared ? ep->domain->selection.manual
				  : ep->enabled && ep->work & WEFT_WORK_MANUAL;
	weft_lock_release(&ep->lock);
	return manual;
}

static void change_counter(struct request *request)
{
	struct weft_counter *counter = &request->affected->counter;

	if (request->call.type == FI_OP_CNTR_SET)
		weft_counter_set(counter, request->value);
	else
		weft_counter_add(counter, request->value);
}

/* Returns false if it must be tried again. */
static bool start(struct request *request)
{
	struct weft_cntr *triggering = request->triggering;
	bool owned = request->deferred && request->ep;
	ssize_t ret = 0;

	/* Deferred work may end, and be freed, within the call. */
	request->triggering = NULL;
	if (owned)
		enter_started(request);
	if (request->ep)
		ret = weft_call_post(request->ep, &request->call);
	else
		change_counter(request);
	if (ret == -FI_EAGAIN) {
		check_started(request, true);
		request->triggering = triggering;
		return false;
	}
	if (ret)
		fail(request, (int)ret);
	else if (!owned)
		request_free(request);
	let_go(&triggering);
	return true;
}

static bool fire(struct weft_trigger *trigger, bool unasked)
{
	struct request *request = request_of(trigger);
	struct weft_triggers *triggers = request->triggers;
	bool started;

	if (request->ep && unasked && is_manual(request->ep))
		return false;
	triggers->ending++;
	started = start(request);
	triggers->ending--;
	return started;
}

/* Before API 1.22 a program may leave the pointer to its descriptors unset. */
static void keep(const struct weft_ep *ep, struct weft_vector *vector,
		 size_t piece_size, struct kept_vector *kept)
{
	if (!vector->count)
		return;
	vector->pieces = memcpy(kept->pieces, vector->pieces,
				vector->count * piece_size);
	vector->descs = vector->descs && ep->domain->described
				? memcpy(kept->descs, vector->descs,
					 vector->count * sizeof(void *))
				: NULL;
}

static int take_call(struct request *request, struct weft_ep *ep,
		     const struct weft_call *given)
{
	struct weft_call *call = &request->call;
	int ret;

	if (!(ep->caps & FI_TRIGGER)) {
		weft_warn("triggered operations need an endpoint with "
			  "FI_TRIGGER");
		return -FI_EBADFLAGS;
	}
	*call = *given;
	call->flags &= ~FI_TRIGGER;
	ret = weft_call_prepare(ep, call);
	if (ret)
		return ret;
	/* A shared context's receive outlasts the endpoint that posted it. */
	request->ep = request->deferred && weft_call_direction(call) == WEFT_RX
			      ? ep->rx.owner
			      : ep;
	keep(ep, &call->local, sizeof(struct iovec), &request->local);
	keep(ep, &call->remote, sizeof(struct fi_rma_iov), &request->remote);
	keep(ep, &call->compare, sizeof(struct iovec), &request->compare);
	keep(ep, &call->result, sizeof(struct iovec), &request->result);
	return 0;
}

static int hold(const struct weft_domain *domain, struct fid_cntr *fid,
		struct weft_cntr **cntr)
{
	*cntr = fid ? weft_cntr_of(&fid->fid, domain) : NULL;
	if (*cntr) {
		(*cntr)->list.users++;
		return 0;
	}
	weft_warn("a trigger needs counters of its own domain");
	return -FI_EINVAL;
}

/* Takes over the request, whatever the result.  `status` is that of making it.
 */
static int submit(struct weft_domain *domain, struct request *request,
		  struct fid_cntr *cntr, int status)
{
	request->triggers = &domain->triggers;
	if (!status)
		status = hold(domain, cntr, &request->triggering);
	if (!status) {
		request->trigger.counter = &request->triggering->counter;
		request->trigger.fire = fire;
		status =
			weft_triggers_add(&domain->triggers, &request->trigger);
	}
	if (status)
		request_free(request);
	return status;
}

ssize_t weft_trigger_call(struct weft_ep *ep, const struct weft_call *call)
{
	struct fi_triggered_context *context = call->context;
	struct request *request;

	if (!context || context->event_type != FI_TRIGGER_THRESHOLD) {
		weft_warn("FI_TRIGGER needs a struct fi_triggered_context with "
			  "FI_TRIGGER_THRESHOLD");
		return context ? -FI_ENOSYS : -FI_EINVAL;
	}
	request = calloc(1, sizeof(*request));
	if (!request)
		return -FI_ENOMEM;
	request->trigger.threshold = context->trigger.threshold.threshold;
	request->trigger.context = context;
	return submit(ep->domain, request, context->trigger.threshold.cntr,
		      take_call(request, ep, call));
}

static struct weft_vector fetched(const struct fi_msg_fetch *fetch)
{
	return (struct weft_vector){fetch->msg_iov, fetch->desc,
				    fetch->iov_count};
}

static struct weft_call call_of_work(const struct fi_deferred_work *work)
{
	const struct fi_op_compare_atomic *compare = work->op.compare_atomic;
	const struct fi_op_fetch_atomic *fetch = work->op.fetch_atomic;
	const struct weft_vector none = {0};
	enum fi_op_type type = work->op_type;

	if (type <= FI_OP_SEND)
		return weft_call_of_msg(type, &work->op.msg->msg,
					work->op.msg->flags);
	if (type <= FI_OP_TSEND)
		return weft_call_of_tagged(type, &work->op.tagged->msg,
					   work->op.tagged->flags);
	if (type <= FI_OP_WRITE)
		return weft_call_of_rma(type, &work->op.rma->msg,
					work->op.rma->flags);
	if (type == FI_OP_ATOMIC)
		return weft_call_of_atomic(type, &work->op.atomic->msg, none,
					   none, work->op.atomic->flags);
	if (type == FI_OP_FETCH_ATOMIC)
		return weft_call_of_atomic(type, &fetch->msg, none,
					   fetched(&fetch->fetch),
					   fetch->flags);
	return weft_call_of_atomic(
		type, &compare->msg,
		(struct weft_vector){compare->compare.msg_iov,
				     compare->compare.desc,
				     compare->compare.iov_count},
		fetched(&compare->fetch), compare->flags);
}

static int take_transfer(struct weft_domain *domain, struct request *request,
			 const struct fi_deferred_work *work)
{
	/* Each of the structures begins with its endpoint. */
	struct weft_handle *handle = weft_handle_check(
		work->op.msg->ep ? &work->op.msg->ep->fid : NULL);
	struct weft_call call = call_of_work(work);
	int ret;

	if (!handle || handle->ep->domain != domain) {
		weft_warn("deferred work needs an endpoint of its own domain");
		return -FI_EINVAL;
	}
	call.address = weft_ep_slot(handle->ep, call.address);
	request->reports = call.flags & FI_COMPLETION;
	request->context = call.context;
	request->owner.done = on_done;
	ret = take_call(request, handle->ep, &call);
	request->call.flags |= WEFT_OWNED;
	request->call.context = &request->owner;
	return ret || !work->completion_cntr
		       ? ret
		       : hold(domain, work->completion_cntr,
			      &request->affected);
}

static int take_counter_op(struct weft_domain *domain, struct request *request,
			   const struct fi_deferred_work *work)
{
	if (work->completion_cntr) {
		weft_warn("an operation on a counter takes no completion_cntr");
		return -FI_EINVAL;
	}
	request->call.type = work->op_type;
	request->value = work->op.cntr->value;
	return hold(domain, work->op.cntr->cntr, &request->affected);
}

static int queue_work(struct weft_domain *domain, struct fi_deferred_work *work)
{
	struct request *request;
	int ret;

	if (!work || !work->op.msg)
		return -FI_EINVAL;
	if ((unsigned int)work->op_type > FI_OP_CNTR_ADD) {
		weft_warn("deferred work of type %d is not offered",
			  work->op_type);
		return -FI_ENOSYS;
	}
	request = calloc(1, sizeof(*request));
	if (!request)
		return -FI_ENOMEM;
	request->deferred = request->trigger.counts_errors = true;
	request->trigger.threshold = work->threshold;
	request->trigger.context = work;
	ret = work->op_type >= FI_OP_CNTR_SET
		      ? take_counter_op(domain, request, work)
		      : take_transfer(domain, request, work);
	/* Whoever waits for it waits for endpoints that it is not bound to. */
	if (!ret && request->affected)
		request->affected->polls_domain = true;
	return submit(domain, request, work->triggering_cntr, ret);
}

/* Returns whether there were any. */
static bool free_all(struct weft_trigger_list *taken)
{
	struct weft_trigger *trigger = TAILQ_FIRST(taken);
	bool any = trigger;

	for (struct weft_trigger *next; trigger; trigger = next) {
		next = TAILQ_NEXT(trigger, link);
		request_free(request_of(trigger));
	}
	return any;
}

static bool is_work_on(const struct weft_trigger *trigger, const void *cntr)
{
	const struct request *request = request_of(trigger);

	return request->deferred &&
	       (!cntr || &request->triggering->fid == cntr);
}

/* fi_trigger(3) leaves open whether FI_FLUSH_WORK takes a counter, or work that
 * names one. */
static const void *flushed_counter(const struct weft_domain *domain,
				   void *argument)
{
	const struct fi_deferred_work *work = argument;

	return !argument || weft_cntr_of(argument, domain)
		       ? argument
		       : work->triggering_cntr;
}

int weft_work_control(struct weft_domain *domain, int command, void *argument)
{
	struct weft_trigger_list taken;

	if (command == FI_QUEUE_WORK)
		return queue_work(domain, argument);
	if (command == FI_FLUSH_WORK) {
		weft_triggers_take(&domain->triggers, NULL, is_work_on,
				   flushed_counter(domain, argument), &taken);
		free_all(&taken);
		return 0;
	}
	if (!argument)
		return -FI_EINVAL;
	weft_triggers_take(&domain->triggers, argument, is_work_on, NULL,
			   &taken);
	return free_all(&taken) ? 0 : -FI_ENOENT;
}

static bool is_operation_of(const struct weft_trigger *trigger, const void *ep)
{
	return request_of(trigger)->ep == ep && !request_of(trigger)->deferred;
}

bool weft_trigger_cancel(struct weft_ep *ep, void *context)
{
	struct weft_trigger_list taken;

	weft_triggers_take(&ep->domain->triggers, context, is_operation_of, ep,
			   &taken);
	if (TAILQ_EMPTY(&taken))
		return false;
	fail(request_of(TAILQ_FIRST(&taken)), -FI_ECANCELED);
	return true;
}

void *weft_work_find(struct weft_ep *ep, void *context)
{
	struct weft_triggers *triggers = &ep->domain->triggers;
	struct weft_keyed *keyed;
	void *found = NULL;

	pthread_mutex_lock(&triggers->mutex);
	for (keyed = weft_multimap_first(&triggers->started,
					 (uintptr_t)context);
	     keyed && !found; keyed = weft_multimap_next(keyed)) {
		struct request *request =
			weft_container(keyed, struct request, started);

		if (request->ep == ep || request->ep == ep->rx.owner)
			found = &request->owner;
	}
	pthread_mutex_unlock(&triggers->mutex);
	return found ? found : context;
}

struct side {
	const struct weft_ep *ep;
	enum weft_direction direction;
};

static bool is_of_side(const struct weft_trigger *trigger, const void *argument)
{
	const struct request *request = request_of(trigger);
	const struct side *side = argument;

	return request->ep == side->ep &&
	       weft_call_direction(&request->call) == side->direction;
}

static void discard_started(struct weft_keyed *keyed, void *side)
{
	struct request *request =
		weft_container(keyed, struct request, started);

	request->discarded |= is_of_side(&request->trigger, side);
}

void weft_trigger_discard(struct weft_ep *ep, enum weft_direction direction)
{
	struct weft_triggers *triggers = &ep->domain->triggers;
	struct side side = {ep, direction};
	struct weft_trigger_list taken;

	if (!(ep->caps & FI_TRIGGER))
		return;
	weft_triggers_take(triggers, NULL, is_of_side, &side, &taken);
	free_all(&taken);
	pthread_mutex_lock(&triggers->mutex);
	weft_multimap_visit(&triggers->started, discard_started, &side);
	pthread_mutex_unlock(&triggers->mutex);
}

/* Running a group's operations, step by step. */
#include "base/log.h"
#include "coll/group.h"
#include "ep/cancel.h"
#include "ep/completion.h"
#include "ep/progress.h"
#include "memory/arithmetic.h"
#include "msg/fast.h"

void weft_group_schedule(struct weft_group *group)
{
	struct weft_ep *ep = group->ep;

	if (group->runnable)
		return;
	group->runnable = true;
	TAILQ_INSERT_TAIL(&ep->coll.runnable, group, runnable_link);
	ep->work |= WEFT_WORK_PROTOCOLS;
	weft_progress_need_poll(ep);
}

void weft_group_break(struct weft_group *group, uint64_t from, int status,
		      const char *why)
{
	if (from >= group->broken_from)
		return;
	group->broken_from = from;
	group->error = weft_explain(group->why, status, "%s", why);
	weft_group_schedule(group);
}

static void fail_current(struct weft_group *group, int status, const char *why)
{
	weft_group_break(group, TAILQ_FIRST(&group->ops)->number, status,
			 why ? why : fi_strerror(-status));
}

static void on_steps_ended(struct weft_group *group);

static void on_step(struct weft_owner *owner, struct weft_ep *ep,
		    const struct weft_completion *completion)
{
	struct weft_step *step = weft_container(owner, struct weft_step, owner);
	struct weft_group *group = step->group;
	const struct weft_peer *source = completion->source;
	int status = completion->status;

	step->group = NULL;
	if (unlikely(status && status != -FI_ETRUNC))
		fail_current(group, status,
			     source && source->error == status
				     ? weft_peer_why(source)
				     : completion->text);
	else if (step->kind == WEFT_STEP_RECV &&
		 unlikely(status || completion->cq.len != step->length ||
			  completion->cq.data != group->signature))
		fail_current(group, -FI_EINVAL,
			     "the members of a group made different calls");
	if (!--group->under_way)
		on_steps_ended(group);
}

static void begin_step(struct weft_group *group, struct weft_step *step)
{
	step->owner.done = on_step;
	step->group = group;
	group->under_way++;
}

/* For one that could not be posted.  Returns the error. */
static int undo_step(struct weft_group *group, struct weft_step *step,
		     int status)
{
	step->group = NULL;
	group->under_way--;
	return status;
}

/* It may end within this call, if its message is waiting. */
static WEFT_NOINLINE int receive_slowly(struct weft_group *group,
					struct weft_step *step,
					struct weft_peer *peer)
{
	int ret = weft_recv_post_collective(
		peer, weft_group_tag(group, step->rank), step->to, step->length,
		&step->owner);

	return ret ? undo_step(group, step, ret) : 0;
}

WEFT_INLINE int transfer(struct weft_group *group, struct weft_step *step)
{
	struct weft_peer *peer;
	int ret = weft_group_peer(group, step->rank, &peer);

	if (unlikely(ret))
		return ret;
	if (step->kind == WEFT_STEP_RECV) {
		begin_step(group, step);
		return weft_recv_post_collective_fast(
			       peer, weft_group_tag(group, step->rank),
			       step->to, step->length, &step->owner)
			       ? 0
			       : receive_slowly(group, step, peer);
	}
	if (likely(weft_send_collective_fast(
		    peer, weft_group_tag(group, step->rank), group->signature,
		    step->from, step->length)))
		return 0;
	begin_step(group, step);
	ret = weft_send_collective(peer, weft_group_tag(group, step->rank),
				   group->signature, step->from, step->length,
				   &step->owner);
	return ret ? undo_step(group, step, ret) : 0;
}

static bool has_failed(const struct weft_group *group,
		       const struct weft_coll_op *op)
{
	return unlikely(op->number >= group->broken_from);
}

WEFT_INLINE void compute(const struct weft_coll_shape *shape,
			 const struct weft_step *step)
{
	if (step->kind == WEFT_STEP_REDUCE)
		weft_reduce(shape->datatype, shape->op, step->to, step->from,
			    step->second, step->length);
	else if (step->kind == WEFT_STEP_COPY)
		memmove(step->to, step->from, step->length);
}

/* Goes on until it must wait, or has failed. */
WEFT_INLINE void take_steps(struct weft_group *group,
			    const struct weft_coll_op *op)
{
	struct weft_step *steps = group->schedule.steps;
	size_t next = group->next_step;

	for (const size_t count = group->schedule.count;
	     next < count && !has_failed(group, op); next++) {
		struct weft_step *step = &steps[next];
		int ret;

		if (step->kind == WEFT_STEP_WAIT && group->under_way)
			break;
		if (step->kind > WEFT_STEP_RECV)
			compute(&op->call.shape, step);
		else if (unlikely(ret = transfer(group, step)))
			fail_current(group, ret, NULL);
	}
	group->next_step = next;
}

static WEFT_NOINLINE void cancel_steps(struct weft_group *group)
{
	group->cancelled = true;
	for (size_t i = 0; i < group->next_step; i++)
		if (group->schedule.steps[i].group)
			weft_cancel(group->ep, &group->schedule.steps[i].owner);
}

static int stage_in(struct weft_coll_op *op)
{
	struct weft_buffer *in = &op->call.in;

	op->staged_in = malloc(in->length);
	if (!op->staged_in)
		return -FI_ENOMEM;
	op->call.shape.in = op->staged_in;
	return weft_buffer_read(in, 0, op->staged_in, in->length);
}

static int stage(struct weft_coll_op *op)
{
	struct weft_coll_call *call = &op->call;

	if (unlikely(!weft_buffer_is_plain(&call->out))) {
		call->shape.out = op->staged_out = malloc(call->out.length);
		if (!op->staged_out)
			return -FI_ENOMEM;
	}
	return weft_buffer_is_plain(&call->in) || op->staged_in ? 0
								: stage_in(op);
}

/* The operation's number is in its top byte, for weft_group_repeat to change.
 */
static uint64_t signature_of(const struct weft_coll_op *op)
{
	const struct weft_coll_shape *shape = &op->call.shape;

	return op->number << 56 ^ (uint64_t)shape->coll << 52 ^
	       (uint64_t)(weft_wire_datatype(shape->datatype) & 0x1f) << 47 ^
	       (uint64_t)(shape->op & 0xf) << 43 ^ (uint64_t)shape->root << 24 ^
	       (shape->count & UINT64_MAX >> 8);
}

static WEFT_NOINLINE void start(struct weft_group *group,
				struct weft_coll_op *op)
{
	int ret = stage(op);

	weft_schedule_clear(&group->schedule);
	group->started = true;
	group->signature = signature_of(op);
	if (!ret)
		ret = weft_schedule_make(&group->schedule, &group->team,
					 &op->call.shape);
	if (unlikely(ret))
		fail_current(group, ret, NULL);
	group->repeatable = op->call.arguments.valid && group->waiting == 1 &&
			    !group->spare && !op->staged_in &&
			    !op->staged_out && !group->schedule.scratch_count;
}

/* Like an atomic's, on whichever counter the application has bound. */
WEFT_INLINE void report(struct weft_group *group,
			const struct weft_coll_call *call, int status)
{
	struct weft_ep *ep = group->ep;
	struct weft_counter *const *counters = ep->tx.base.counters;

	if (unlikely(status))
		weft_complete(ep, WEFT_TX,
			      &(struct weft_completion){
				      .cq = {.op_context = call->context,
					     .flags = FI_COLLECTIVE},
				      .status = status,
				      .text = status == group->error
						      ? group->why
						      : NULL});
	else if (call->flags & FI_COMPLETION && ep->tx.base.ring)
		weft_fill_tx(weft_ring_push(ep->tx.base.ring), FI_COLLECTIVE,
			     call->context);
	weft_counter_tick(counters[WEFT_CNTR_WRITE]  ? counters[WEFT_CNTR_WRITE]
			  : counters[WEFT_CNTR_READ] ? counters[WEFT_CNTR_READ]
						     : counters[WEFT_CNTR_MSG],
			  status);
}

static void release(struct weft_group *group, struct weft_coll_op *op)
{
	weft_buffer_finish(&op->call.in);
	weft_buffer_finish(&op->call.out);
	free(op->staged_in);
	free(op->staged_out);
	free(group->spare);
	group->spare = op;
	group->repeatable = false;
}

WEFT_INLINE void dequeue(struct weft_group *group, struct weft_coll_op *op)
{
	TAILQ_REMOVE(&group->ops, op, link);
	group->waiting--;
	group->ep->coll.under_way--;
	group->next_step = 0;
	group->started = false;
}

/* For an operation that is alone, and has kept to the application's arrays and
 * the schedule's own memory. */
WEFT_INLINE void finish_repeatable(struct weft_group *group,
				   struct weft_coll_op *op)
{
	report(group, &op->call, 0);
	dequeue(group, op);
	group->spare = op;
}

static void finish(struct weft_group *group, struct weft_coll_op *op)
{
	struct weft_buffer *out = &op->call.out;
	int status = has_failed(group, op) ? group->error : 0;

	if (group->repeatable && !status) {
		finish_repeatable(group, op);
		return;
	}
	if (unlikely(op->staged_out) && !status)
		status = weft_buffer_write(out, 0, op->staged_out, out->length);
	if (likely(op->number))
		report(group, &op->call, status);
	else
		weft_group_end_join(group, status);
	dequeue(group, op);
	release(group, op);
	weft_schedule_clear(&group->schedule);
	group->cancelled = false;
}

void weft_group_discard(struct weft_group *group)
{
	struct weft_coll_op *op = TAILQ_FIRST(&group->ops);

	for (struct weft_coll_op *next; op; op = next) {
		next = TAILQ_NEXT(op, link);
		dequeue(group, op);
		release(group, op);
	}
}

/* This may be a transport's callback, from which nothing can be sent.  An
 * operation that sends no more, and has none behind it, ends here. */
static void on_steps_ended(struct weft_group *group)
{
	struct weft_coll_op *op = TAILQ_FIRST(&group->ops);

	if (!weft_fast(WEFT_FAST_COLLECTIVE) || !group->repeatable ||
	    group->runnable ||
	    group->next_step < group->schedule.transfers_end ||
	    group->broken_from != UINT64_MAX) {
		weft_group_schedule(group);
		return;
	}
	for (size_t i = group->next_step; i < group->schedule.count; i++)
		compute(&op->call.shape, &group->schedule.steps[i]);
	finish_repeatable(group, op);
}

/* It counts as runnable meanwhile, so what ends at once does not queue it. */
static void run(struct weft_group *group)
{
	struct weft_coll_op *op;

	for (;;) {
		if (unlikely(!group->listening))
			weft_group_listen(group);
		op = TAILQ_FIRST(&group->ops);
		if (op && !group->started && !has_failed(group, op))
			start(group, op);
		if (op)
			take_steps(group, op);
		if (unlikely(group->broken_from < group->told_from))
			weft_group_tell_others(group);
		if (op && has_failed(group, op) && !group->cancelled)
			cancel_steps(group);
		if (!op || group->under_way)
			break;
		if (group->next_step == group->schedule.count ||
		    has_failed(group, op))
			finish(group, op);
	}
	group->runnable = false;
}

int weft_groups_run(struct weft_ep *ep)
{
	struct weft_group *group;
	int found = 0;

	for (; (group = TAILQ_FIRST(&ep->coll.runnable)); found++) {
		TAILQ_REMOVE(&ep->coll.runnable, group, runnable_link);
		run(group);
	}
	return found;
}

static int take_call(struct weft_group *group, struct weft_coll_op *op)
{
	struct weft_coll_call *call = &op->call;
	int ret;

	if (unlikely(group->team.rank == WEFT_NOBODY)) {
		weft_warn("this endpoint is not a member of the group");
		return -FI_EINVAL;
	}
	call->shape.root = weft_coll_has_root(call->shape.coll)
				   ? weft_group_rank_of(group, call->root)
				   : 0;
	if (unlikely(call->shape.root == WEFT_NOBODY)) {
		weft_warn(
			"the root, fi_addr %lld, is not a member of the group",
			(long long)call->root);
		return -FI_EINVAL;
	}
	if (unlikely(group->waiting >= group->ep->tx.size))
		return -FI_EAGAIN;
	call->shape.in = weft_buffer_base(&call->in);
	call->shape.out = weft_buffer_base(&call->out);
	/* The join's buffers are our own. */
	ret = group->posted ? weft_ep_classify(group->ep, &call->in) : 0;
	if (!ret && group->posted)
		ret = weft_ep_classify(group->ep, &call->out);
	return !ret && unlikely(call->flags & FI_INJECT) && call->in.length
		       ? stage_in(op)
		       : ret;
}

static void enqueue(struct weft_group *group, struct weft_coll_op *op)
{
	op->number = group->posted++;
	TAILQ_INSERT_TAIL(&group->ops, op, link);
	group->waiting++;
	group->ep->coll.under_way++;
}

static void proceed(struct weft_group *group)
{
	struct weft_ep *ep = group->ep;

	if (!group->runnable) {
		group->runnable = true;
		run(group);
	}
	if (ep->tx.scheduled_count)
		weft_progress_push(ep);
}

int weft_group_post(struct weft_group *group, struct weft_coll_call *call)
{
	struct weft_coll_op *op =
		group->spare ? group->spare : malloc(sizeof(*op));
	struct weft_ep *ep = group->ep;
	int ret;

	if (!op)
		return -FI_ENOMEM;
	group->spare = NULL;
	group->repeatable = false;
	op->call = *call;
	op->staged_in = op->staged_out = NULL;
	ret = take_call(group, op);
	if (unlikely(ret)) {
		release(group, op);
		if (ret == -FI_EAGAIN)
			weft_progress(ep);
		return ret;
	}
	enqueue(group, op);
	proceed(group);
	return 0;
}

/* The others wait for it, so it goes before all else. */
WEFT_INLINE bool send_first(struct weft_group *group)
{
	const struct weft_step *step = group->schedule.steps;
	struct weft_peer *peer;

	return group->schedule.count && step->kind == WEFT_STEP_SEND &&
	       !weft_group_peer(group, step->rank, &peer) &&
	       weft_send_collective_fast(
		       peer, weft_group_tag(group, step->rank),
		       group->signature, step->from, step->length);
}

bool weft_group_repeat(struct weft_group *group,
		       const struct weft_coll_arguments *arguments,
		       uint64_t flags, void *context)
{
	struct weft_coll_op *op = group->spare;
	const struct weft_coll_arguments *last;

	if (!weft_fast(WEFT_FAST_REPEAT) || !group->repeatable || !op ||
	    group->runnable)
		return false;
	last = &op->call.arguments;
	if (last->coll != arguments->coll ||
	    last->datatype != arguments->datatype ||
	    last->op != arguments->op || last->count != arguments->count ||
	    last->root != arguments->root || last->in != arguments->in ||
	    last->out != arguments->out)
		return false;
	group->signature += UINT64_C(1) << 56;
	group->next_step =
		group->broken_from == UINT64_MAX && send_first(group);
	group->spare = NULL;
	op->call.flags = flags;
	op->call.context = context;
	enqueue(group, op);
	group->started = true;
	group->runnable = true;
	take_steps(group, op);
	group->runnable = false;
	if (unlikely(!group->under_way || has_failed(group, op) ||
		     group->ep->tx.scheduled_count))
		proceed(group);
	return true;
}

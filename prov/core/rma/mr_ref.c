#include "rma/mr_ref.h"

#include "ep/frame.h"
#include "rma/rkey_cache.h"
#include "rma/rkey_holder.h"

bool weft_mr_needs_only_a_tally(const struct weft_ep *ep,
				const struct weft_mr *mr)
{
	return !mr->read_counter && !ep->rx.base.counters[WEFT_CNTR_WRITE] &&
	       !ep->rx.base.counters[WEFT_CNTR_READ] &&
	       weft_buffer_base(&mr->memory) && mr->bounds.length &&
	       !weft_mr_is_scattered(mr);
}

/* Binding a counter later withdraws the region, and with it this answer. */
static bool allows_direct_access(const struct weft_ep *ep,
				 const struct weft_mr *mr)
{
	return !mr->write_counter && weft_mr_needs_only_a_tally(ep, mr);
}

int weft_mr_ref_look_up(struct weft_ep *ep, uint64_t key)
{
	struct weft_mr *mr;
	struct weft_mr_ref *ref;

	HASH_FIND(hh, ep->rma.mr_refs, &key, sizeof(key), ref);
	if (!ref) {
		mr = weft_mr_table_find(&ep->domain->mrs, key);
		if (!mr)
			return -FI_ENOKEY;
		ref = calloc(1, sizeof(*ref));
		if (!ref)
			return -FI_ENOMEM;
		ref->key = key;
		ref->mr = mr;
		ref->bounds = mr->bounds;
		ref->bounds.rights &= ep->remote_access;
		ref->direct = allows_direct_access(ep, mr);
		if (ref->direct && weft_buffer_is_plain(&mr->memory))
			ref->direct_base = weft_buffer_base(&mr->memory);
		HASH_ADD(hh, ep->rma.mr_refs, key, sizeof(key), ref);
		if (!ref->hh.tbl) {
			free(ref);
			return -FI_ENOMEM;
		}
	}
	ep->rma.last_mr_ref = ref;
	return 0;
}

static void free_ref(struct weft_mr_ref *ref)
{
	for (size_t i = 0; i < WEFT_ROUTE_MAX; i++) {
		weft_registration_put(ref->registrations[i][0]);
		weft_registration_put(ref->registrations[i][1]);
	}
	free(ref);
}

static void retire(struct weft_ep *ep, struct weft_mr_ref *ref)
{
	HASH_DEL(ep->rma.mr_refs, ref);
	ep->rma.last_mr_ref = NULL;
	ref->closing = true;
	LIST_INSERT_HEAD(&ep->rma.closing_mr_refs, ref, link);
}

void weft_mr_ref_clear(struct weft_ep *ep)
{
	struct weft_mr_ref *ref;

	while (ep->rma.mr_refs)
		retire(ep, ep->rma.mr_refs);
	ref = LIST_FIRST(&ep->rma.closing_mr_refs);
	for (struct weft_mr_ref *next; ref; ref = next) {
		next = LIST_NEXT(ref, link);
		free_ref(ref);
	}
	LIST_INIT(&ep->rma.closing_mr_refs);
}

bool weft_mr_ref_revoke(struct weft_ep *ep, struct weft_mr *mr)
{
	struct weft_rkey_holder *holder;
	struct weft_mr_ref *ref;
	bool mapped = false;

	HASH_FIND(hh, ep->rma.mr_refs, &mr->key, sizeof(mr->key), ref);
	if (!ref || ref->mr != mr)
		return false;
	retire(ep, ref);
	LIST_FOREACH(holder, &ref->holders, ref_link) {
		if (holder->mapped)
			atomic_fetch_add(
				&holder->peer->rma.own_gate->revocations, 1);
		mapped |= holder->mapped;
		weft_frame_send_control(
			holder->peer,
			weft_frame(WEFT_FRAME_RKEY_REVOKE,
				   holder->mapped ? WEFT_WIRE_MAPPED : 0, 0,
				   ref->key, 0),
			NULL, 0);
	}
	return mapped;
}

/* Whether the transport has shut the holder out.  That fails its atomics, so it
 * is only for a region that is closing, or a transport that has none. */
static bool revoke_natively(const struct weft_rkey_holder *holder)
{
	const struct weft_peer *peer = holder->peer;
	const struct weft_route *route = peer->conn.route;

	return peer->conn.handle && route->ops.revoke &&
	       (holder->mr_ref->mr->closing ||
		weft_peer_grants_for_sleep(peer)) &&
	       !weft_peer_pd(peer) &&
	       route->ops.revoke(
		       peer->conn.handle,
		       (*weft_mr_ref_registration(holder->mr_ref, peer))
			       ->memory) == WEFT_DONE;
}

static bool is_harmless(const struct weft_rkey_holder *holder,
			enum weft_revoke_wait wait)
{
	if (!holder->mapped)
		return !holder->native || revoke_natively(holder);
	return wait >= WEFT_AWAIT_GATES && holder->barrier &&
	       !weft_gate_is_inside(holder->peer->rma.own_gate,
				    holder->mr_ref->key);
}

static void cut(struct weft_peer *peer)
{
	weft_peer_fail(peer, -FI_ETIMEDOUT,
		       "it did not release the rkey of a closed region within "
		       "FI_WEFT_TIMEOUT");
}

static void cut_rndv(struct weft_ep *ep, const struct weft_mr_ref *ref)
{
	struct weft_peer *peer;
	struct weft_op *op;

	LIST_FOREACH(peer, &ep->peers, link)
		TAILQ_FOREACH(op, &peer->inflight, link)
			if (op->kind == WEFT_OP_TARGET && op->rma.mr_ref == ref)
				cut(op->peer);
}

bool weft_mr_ref_settle(struct weft_ep *ep, struct weft_mr *mr,
			enum weft_revoke_wait wait)
{
	struct weft_rkey_holder *holder;
	struct weft_mr_ref *ref;

	LIST_FOREACH(ref, &ep->rma.closing_mr_refs, link)
		if (ref->mr == mr)
			break;
	if (!ref)
		return true;
	holder = LIST_FIRST(&ref->holders);
	for (struct weft_rkey_holder *next; holder; holder = next) {
		next = LIST_NEXT(holder, ref_link);
		if (is_harmless(holder, wait))
			weft_rkey_holder_unlink(holder);
		else if (wait == WEFT_AWAIT_NOBODY)
			cut(holder->peer);
	}
	if (ref->users && wait == WEFT_AWAIT_NOBODY)
		cut_rndv(ep, ref);
	if (ref->users || !LIST_EMPTY(&ref->holders))
		return false;
	LIST_REMOVE(ref, link);
	free_ref(ref);
	return true;
}

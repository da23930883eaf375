#include "rma/rkey_holder.h"

#include "base/fork.h"
#include "ep/frame.h"
#include "ep/native.h"
#include "ep/peer_cm.h"
#include "rma/rkey_cache.h"
#include "rma/rkey_file.h"

void weft_rkey_holder_unlink(struct weft_rkey_holder *holder)
{
	weft_tally_detach(&holder->tally);
	if (holder->mr_ref)
		LIST_REMOVE(holder, ref_link);
	holder->mr_ref = NULL;
}

static void forget(struct weft_keyed *keyed, void *unused)
{
	struct weft_rkey_holder *holder =
		weft_container(keyed, struct weft_rkey_holder, peer_link);

	weft_rkey_holder_unlink(holder);
	weft_multimap_remove(&holder->peer->rma.rkey_holders, keyed);
	free(holder);
}

/* A gate for a mapping: the peer's, or a new one with its descriptor. */
struct gate_offer {
	struct weft_gate *gate;
	int fd;
};

static struct gate_offer open_gate(const struct weft_peer *peer)
{
	struct gate_offer offer = {peer->rma.own_gate, -1};

	if (offer.gate)
		return offer;
	offer.fd = weft_shared_create(sizeof(*offer.gate));
	if (offer.fd >= 0)
		offer.gate =
			weft_shared_map(offer.fd, 0, sizeof(*offer.gate), NULL);
	if (offer.gate)
		offer.gate->inside = WEFT_GATE_EMPTY;
	return offer;
}

/* Sends the file's descriptor unless that is -1, and with it that of a new
 * gate.  Closes both. */
static int send_mapping(struct weft_peer *peer, int fd, struct gate_offer offer)
{
	bool fresh = offer.gate && !peer->rma.own_gate;
	int fds[2] = {fd, offer.fd};
	int ret = -FI_EOPNOTSUPP;

	if (offer.gate && fd >= 0)
		ret = weft_peer_is_self(peer)
			      ? 0
			      : weft_peer_send_fds(peer, fds, fresh ? 2 : 1);
	if (fresh && !ret) {
		peer->rma.own_gate = offer.gate;
		peer->rma.holder_pid = peer->sock ? peer->sock->pid : 0;
	} else if (fresh) {
		weft_remap_forget_gate(offer.gate);
		weft_shared_unmap(offer.gate, sizeof(*offer.gate));
	}
	weft_fd_close(fd);
	weft_fd_close(offer.fd);
	return ret == -ETOOMANYREFS ? -FI_EAGAIN : ret;
}

static int share_file(struct weft_peer *peer, struct weft_mr *mr,
		      struct weft_extent *extent)
{
	int ret = weft_rkey_file_consider(peer, mr), fd = -1;
	struct gate_offer offer;

	if (ret)
		return ret;
	offer = open_gate(peer);
	if (offer.gate)
		fd = weft_rkey_file_offer(mr, offer.gate, extent);
	return send_mapping(peer, fd, offer);
}

/* Adds to the answer's terms and flags.  -FI_EAGAIN if the peer should ask
 * again later. */
static int share_mapping(struct weft_peer *peer, struct weft_mr *mr, bool files,
			 struct weft_wire_rkey *terms, unsigned int *flags)
{
	struct weft_extent extent = {0};
	int fd, ret = -FI_EOPNOTSUPP;

	if (!weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) ||
	    weft_peer_offers_native_atomics(peer))
		return ret;
	fd = weft_heap_share(&peer->ep->domain->heap,
			     weft_buffer_base(&mr->memory), mr->bounds.length,
			     &extent.offset);
	if (fd >= 0)
		ret = send_mapping(peer, fd, open_gate(peer));
	else if (files)
		ret = share_file(peer, mr, &extent);
	if (ret)
		return ret;
	*flags = WEFT_WIRE_MAPPED | (fd < 0 ? WEFT_WIRE_FILE : 0);
	memcpy(terms->key, &extent.file, sizeof(extent.file));
	if (!weft_peer_is_self(peer))
		terms->address = extent.offset;
	return 0;
}

/* The region's registration with the peer's transport, if it can have one. */
static const struct weft_registration *
need_registration(struct weft_peer *peer, struct weft_mr_ref *ref)
{
	struct weft_registration **held = weft_mr_ref_registration(ref, peer);
	bool atomics = weft_peer_offers_native_atomics(peer);
	unsigned int access =
		weft_native_access(ref->mr, ref->bounds.rights, atomics);

	if (!weft_registration_is_possible(peer, &ref->mr->memory) ||
	    !(ref->direct_base || weft_peer_pd(peer)) ||
	    !(weft_peer_has(peer, WEFT_TRANSPORT_GRANTS) || atomics))
		return NULL;
	if (!*held)
		*held = weft_registration_grant(peer, ref->mr, access);
	return *held && (*held)->memory ? *held : NULL;
}

/* Frames beat a local transport's put and get only while we poll, so the peer
 * may have a key for when we sleep.  It is made anew, since revoking one may
 * have voided the others. */
static const struct weft_registration *
need_key_for_sleep(struct weft_peer *peer, struct weft_mr_ref *ref)
{
	struct weft_registration **held = weft_mr_ref_registration(ref, peer);
	struct weft_registration *fresh;

	if (!ref->direct_base)
		return NULL;
	fresh = weft_registration_grant(
		peer, ref->mr,
		weft_native_access(ref->mr, ref->bounds.rights, false));
	if (!fresh)
		return NULL;
	weft_registration_put(*held);
	*held = fresh;
	return fresh;
}

/* Whether the transport does this region's atomics, given that it could. */
static bool choose_mechanism(const struct weft_peer *peer, struct weft_mr *mr,
			     bool could)
{
	int mechanism = WEFT_MECHANISM_UNDECIDED;

	could = could && mr->bounds.rights & FI_REMOTE_WRITE;
	if (!weft_peer_offers_native_atomics(peer))
		return false;
	if (weft_peer_has(peer, WEFT_TRANSPORT_COHERENT_ATOMICS))
		return could;
	if (atomic_compare_exchange_strong(&mr->mechanism, &mechanism,
					   could ? WEFT_MECHANISM_TRANSPORT
						 : WEFT_MECHANISM_CPU))
		return could;
	return mechanism == WEFT_MECHANISM_TRANSPORT;
}

static void note_tally(struct weft_keyed *keyed, void *taken)
{
	const struct weft_rkey_holder *holder =
		weft_container(keyed, struct weft_rkey_holder, peer_link);

	if (holder->tally.word)
		*(uint64_t *)taken |= UINT64_C(1)
				      << (holder->tally.word -
					  holder->peer->rma.own_gate->tallies);
}

/* If the peer may map a region whose writes are counted, returns the index of a
 * free tally in its gate.  Otherwise -1. */
static int choose_tally(const struct weft_rkey_holder *holder)
{
	struct weft_peer *peer = holder->peer;
	const struct weft_mr *mr = holder->mr_ref->mr;
	uint64_t taken = 0;

	if (peer->ep->domain->settings.sharing != WEFT_SHARE_ALL ||
	    !holder->mr_ref->bounds.rights ||
	    !weft_buffer_is_plain(&mr->memory) ||
	    !weft_mr_needs_only_a_tally(peer->ep, mr))
		return -1;
	weft_multimap_visit(&peer->rma.rkey_holders, note_tally, &taken);
	return ~taken ? __builtin_ctzll(~taken) : -1;
}

static void answer(struct weft_rkey_holder *holder, bool files)
{
	struct weft_peer *peer = holder->peer;
	struct weft_mr *mr = holder->mr_ref->mr;
	bool allowed = holder->mr_ref->direct && holder->mr_ref->bounds.rights,
	     atomics;
	const struct weft_registration *registration = NULL;
	struct weft_wire_rkey terms = {mr->bounds.start,
				       mr->bounds.length,
				       holder->mr_ref->bounds.rights,
				       (uintptr_t)weft_buffer_base(&mr->memory),
				       {0}};
	unsigned int flags = 0;
	size_t key_length;
	struct weft_counter *counter = mr->write_counter;
	int tally = counter ? choose_tally(holder) : -1;
	int ret = (allowed && holder->mr_ref->direct_base) || tally >= 0
			  ? share_mapping(peer, mr, files, &terms, &flags)
			  : -FI_EACCES;

	if (ret == -FI_EAGAIN) {
		forget(&holder->peer_link, NULL);
		weft_frame_send_control(peer,
					weft_frame(WEFT_FRAME_RKEY_DENY,
						   WEFT_WIRE_LATER, 0, mr->key,
						   0),
					NULL, 0);
		return;
	}
	holder->mapped = !ret;
	if (holder->mapped && tally >= 0) {
		weft_tally_attach(&holder->tally, counter,
				  &peer->rma.own_gate->tallies[tally]);
		flags |= WEFT_WIRE_TALLY;
	}
	if (allowed && !holder->mapped)
		registration =
			weft_peer_grants_for_sleep(peer)
				? need_key_for_sleep(peer, holder->mr_ref)
				: need_registration(peer, holder->mr_ref);
	holder->native = registration;
	atomics =
		choose_mechanism(peer, mr, registration && !registration->kind);
	if (!holder->mapped && !registration) {
		weft_frame_send_control(peer,
					weft_frame(WEFT_FRAME_RKEY_DENY, 0, 0,
						   mr->key,
						   atomics ? FI_EOPNOTSUPP : 0),
					NULL, 0);
		return;
	}
	key_length = flags & WEFT_WIRE_FILE ? sizeof(struct weft_file_id) : 0;
	if (registration) {
		key_length = registration->key_length;
		memcpy(terms.key, registration->key, key_length);
	}
	weft_frame_send_control(
		peer,
		weft_frame(WEFT_FRAME_RKEY,
			   flags | (atomics ? WEFT_WIRE_ATOMICS : 0),
			   flags & WEFT_WIRE_TALLY ? (uint32_t)tally : 0,
			   mr->key, 0),
		&terms, WEFT_RKEY_FIXED + key_length);
}

void weft_rkey_on_request(struct weft_peer *peer,
			  const struct weft_frame *frame)
{
	uint64_t key = frame->header->word[1];
	int ret = weft_mr_ref_find(peer->ep, key);
	struct weft_rkey_holder *holder;

	if (ret == -FI_ENOKEY) {
		weft_frame_send_control(peer,
					weft_frame(WEFT_FRAME_RKEY_DENY,
						   WEFT_WIRE_UNKNOWN, 0, key,
						   0),
					NULL, 0);
		return;
	}
	/* Revoked keys count here until their last operation ends. */
	if (peer->rma.rkey_holders.count > (size_t)4 * WEFT_RKEYS_MAX) {
		weft_peer_reject(peer, "requests for too many keys");
		return;
	}
	holder = ret ? NULL : calloc(1, sizeof(*holder));
	if (!holder) {
		weft_peer_out_of_memory(peer);
		return;
	}
	holder->peer = peer;
	holder->mr_ref = peer->ep->rma.last_mr_ref;
	holder->barrier = weft_frame_flags(frame->header) & WEFT_WIRE_BARRIER;
	LIST_INSERT_HEAD(&holder->mr_ref->holders, holder, ref_link);
	weft_multimap_add(&peer->rma.rkey_holders, &holder->peer_link, key);
	answer(holder, !(weft_frame_flags(frame->header) & WEFT_WIRE_NO_FILE));
}

void weft_rkey_on_release(struct weft_peer *peer,
			  const struct weft_frame *frame)
{
	struct weft_keyed *oldest = weft_multimap_first(&peer->rma.rkey_holders,
							frame->header->word[1]);

	if (oldest && weft_frame_flags(frame->header) & WEFT_WIRE_TALLY)
		weft_tally_on_report(&weft_container(oldest,
						     struct weft_rkey_holder,
						     peer_link)
					      ->tally);
	else if (oldest)
		forget(oldest, NULL);
}

/* Shuts a lost peer's gate for good.  Returns the region that the peer, alive
 * and unaware, is in the middle of accessing, or NULL. */
static struct weft_mr *shut_gate(struct weft_peer *peer)
{
	struct weft_gate *gate = peer->rma.own_gate;
	struct weft_keyed *keyed;

	weft_remap_forget_gate(gate);
	atomic_store(&gate->revocations, UINT64_MAX);
	if (weft_peer_has_hung_up(peer))
		return NULL;
	/* Without the barrier, time drains the peer's store buffer. */
	if (!peer->ep->domain->host_barrier ||
	    !weft_barrier_heavy(WEFT_BARRIER_HOST))
		weft_nap(WEFT_MS);
	keyed = weft_multimap_first(&peer->rma.rkey_holders,
				    atomic_load(&gate->inside));
	for (; keyed; keyed = weft_multimap_next(keyed)) {
		const struct weft_rkey_holder *holder = weft_container(
			keyed, struct weft_rkey_holder, peer_link);

		if (holder->mr_ref && holder->mapped)
			return holder->mr_ref->mr;
	}
	return NULL;
}

void weft_rkey_holder_abandon(struct weft_peer *peer)
{
	struct weft_gate *gate = peer->rma.own_gate;
	struct weft_mr *mr = gate ? shut_gate(peer) : NULL;

	weft_multimap_visit(&peer->rma.rkey_holders, forget, NULL);
	if (mr)
		weft_mr_add_straggler(mr, gate, peer->rma.holder_pid);
	else if (gate)
		weft_shared_unmap(gate, sizeof(*gate));
	peer->rma.own_gate = NULL;
}

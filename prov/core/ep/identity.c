#include "ep/identity.h"

#include "cm/network.h"
#include "ep/addr.h"
#include "ep/handshake.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"

/* For this long after a PONG the peer is alive.  Callers come back sooner. */
#define PROOF_OF_LIFE (500 * WEFT_MS)
/* An address that our call has not reached by then is nobody else's. */
#define CHECK_TIME (2 * WEFT_SECOND)
#define CHECK_EXPIRY (10 * WEFT_SECOND)

void weft_peer_set_incarnation(struct weft_peer *peer, uint64_t incarnation)
{
	struct weft_multimap *map = &peer->ep->peers_by_incarnation;

	peer->incarnation = incarnation;
	if (peer->by_incarnation.key)
		weft_multimap_remove(map, &peer->by_incarnation);
	if (peer->name.by_service && incarnation)
		weft_multimap_add(map, &peer->by_incarnation, incarnation);
}

struct weft_peer *weft_peer_with_incarnation(struct weft_ep *ep,
					     uint64_t incarnation)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&ep->peers_by_incarnation, incarnation);

	return keyed ? weft_container(keyed, struct weft_peer, by_incarnation)
		     : NULL;
}

bool weft_peer_has_answered(const struct weft_peer *peer)
{
	return peer->pong_at && weft_now() - peer->pong_at < PROOF_OF_LIFE;
}

/* A ping is answered by a live peer, and with a reset by a host that has lost
 * the connection. */
static enum weft_verdict defend(struct weft_peer *peer,
				const struct weft_hello *hello)
{
	bool same = hello->incarnation == peer->incarnation;

	if (!peer->sock && !peer->conn.parking)
		return !same			       ? WEFT_VERDICT_TAKEN
		       : hello->serial <= peer->serial ? WEFT_VERDICT_BUSY
						       : WEFT_VERDICT_ACCEPT;
	if (peer->conn.parking || weft_peer_has_hung_up(peer))
		return WEFT_VERDICT_LATER;
	if (weft_peer_has_answered(peer))
		return same ? WEFT_VERDICT_BUSY : WEFT_VERDICT_TAKEN;
	weft_peer_ping(peer);
	return same && hello->serial <= peer->serial ? WEFT_VERDICT_BUSY
						     : WEFT_VERDICT_LATER;
}

static bool is_proved(const struct weft_peer *peer,
		      const struct weft_conn_request *request)
{
	const struct weft_hello *hello = &request->hello;

	return !peer->name.by_service || request->sock->local ||
	       hello->incarnation == peer->by_incarnation.key ||
	       hello->incarnation == peer->stream.incarnation ||
	       (hello->echo && hello->echo == peer->nonce) ||
	       (IN6_ARE_ADDR_EQUAL(&request->sock->ip, &peer->name.ip) &&
		weft_ips_have(&request->ips, &peer->name.ip));
}

/* Calls the address.  If that connects, its owner is the peer. */
static enum weft_verdict check_claim(struct weft_peer *peer,
				     const struct weft_conn_request *request)
{
	uint64_t now = weft_now();

	peer->echo = request->hello.nonce;
	if (!peer->doubted_at || now - peer->doubted_at > CHECK_EXPIRY) {
		peer->doubted_at = now;
		weft_handshake_start(peer);
		return WEFT_VERDICT_LATER;
	}
	if (peer->state == WEFT_PEER_CONNECTING &&
	    (now - peer->doubted_at < CHECK_TIME ||
	     weft_handshake_has_called(peer)))
		return WEFT_VERDICT_LATER;
	return weft_ips_have(&request->ips, &peer->name.ip)
		       ? WEFT_VERDICT_ACCEPT
		       : WEFT_VERDICT_TAKEN;
}

static enum weft_verdict judge(struct weft_peer *peer,
			       const struct weft_conn_request *request)
{
	const struct weft_hello *hello = &request->hello;

	if (weft_peer_is_connected(peer))
		return defend(peer, hello);
	/* A call that is newer than our handshake means that it has lost that.
	 */
	if (peer->state == WEFT_PEER_CONNECTING &&
	    (peer->sock || peer->conn.route))
		return hello->incarnation != peer->incarnation
			       ? WEFT_VERDICT_LATER
		       : hello->serial <= peer->serial ? WEFT_VERDICT_BUSY
						       : WEFT_VERDICT_ACCEPT;
	if (!is_proved(peer, request) &&
	    (peer->parked || weft_peer_addr(peer) != FI_ADDR_NOTAVAIL))
		return check_claim(peer, request);
	return weft_handshake_outranks(peer, hello) ? WEFT_VERDICT_BUSY
						    : WEFT_VERDICT_ACCEPT;
}

/* What the application may know the caller as, likeliest first.  Addresses that
 * this host has too, such as docker0's, say nothing of a caller from afar. */
static void list_addresses(const struct weft_ep *ep,
			   const struct weft_conn_request *request,
			   struct weft_ips *ips)
{
	const struct weft_listener *listener = &ep->listener;
	const struct in6_addr *source = &request->sock->ip;
	bool has_source = !IN6_IS_ADDR_UNSPECIFIED(source);
	bool afar = has_source && !weft_network_is_local(source);
	/* Another context of our own scalable endpoint has our addresses. */
	bool sibling = !((request->hello.incarnation ^ listener->incarnation) &
			 ~WEFT_MEMBER_MASK);
	struct weft_ips all = {has_source, {*source}};

	for (size_t i = 0; i < request->ips.count; i++)
		weft_ips_add(&all, &request->ips.ip[i]);
	ips->count = 0;
	for (size_t i = 0; i < all.count; i++) {
		bool ours = !sibling &&
			    listener->name.port == request->hello.from.port &&
			    weft_ips_have(&listener->ips, &all.ip[i]);

		if (!ours &&
		    !(afar && i > 1 && weft_network_is_local(&all.ip[i])))
			weft_ips_add(ips, &all.ip[i]);
	}
}

/* Returns WEFT_VERDICT_TAKEN if no inserted address is the caller's. */
static enum weft_verdict find_inserted(struct weft_ep *ep,
				       const struct weft_conn_request *request,
				       const struct weft_ips *ips,
				       struct weft_peer **peer)
{
	enum weft_verdict verdict = WEFT_VERDICT_TAKEN;

	for (size_t i = 0; i < ips->count && verdict == WEFT_VERDICT_TAKEN;
	     i++) {
		struct weft_name name =
			weft_name_at(&ips->ip[i], request->hello.from.port);
		fi_addr_t address = weft_av_table_find(ep->av_table, &name);

		if (address != FI_ADDR_NOTAVAIL &&
		    !weft_ep_get_member(ep, address,
					weft_name_member(&request->hello.from),
					peer))
			verdict = judge(*peer, request);
	}
	return verdict;
}

enum weft_verdict weft_identify(struct weft_ep *ep,
				const struct weft_conn_request *request,
				struct weft_peer **peer)
{
	struct weft_name name = request->hello.from;
	enum weft_verdict verdict;
	struct weft_ips ips;

	if (name.by_service) {
		*peer = weft_peer_with_incarnation(ep,
						   request->hello.incarnation);
		if (*peer)
			return judge(*peer, request);
		list_addresses(ep, request, &ips);
		verdict = find_inserted(ep, request, &ips, peer);
		if (verdict != WEFT_VERDICT_TAKEN || !ips.count)
			return verdict;
		if (!weft_ips_have(&ips, &name.ip))
			name.ip = ips.ip[0];
	}
	*peer = weft_peer_find(ep, &name);
	if (*peer)
		return judge(*peer, request);
	*peer = weft_peer_new(ep, &name);
	return WEFT_VERDICT_ACCEPT;
}

void weft_identity_learn(struct weft_peer *peer,
			 const struct weft_conn_request *request)
{
	const struct in6_addr *source = &request->sock->ip;
	bool direct = weft_ips_have(&request->ips, source);

	/* Behind NAT or a proxy it may be out of our reach. */
	peer->behind_nat = !request->sock->local && !direct && !peer->reached;
	if (direct)
		peer->best_ip = *source;
	if (direct && peer->name.by_service && !peer->reached &&
	    weft_peer_addr(peer) == FI_ADDR_NOTAVAIL)
		peer->dial_name.ip = *source;
	if (peer->name.by_service && request->ips.count > 1) {
		struct weft_ips all, own = {0};

		list_addresses(peer->ep, request, &all);
		for (size_t i = 0; i < all.count; i++)
			if (weft_ips_have(&request->ips, &all.ip[i]))
				weft_ips_add(&own, &all.ip[i]);
		weft_peer_set_aliases(peer, &own);
	}
}

static void move_ops(struct weft_peer *from, struct weft_peer *into)
{
	struct weft_op *op;

	while ((op = TAILQ_FIRST(&from->pending))) {
		op->peer = into;
		if (op->parent)
			op->parent->peer = into;
		weft_op_move(op, &into->pending);
	}
	into->op_count += from->op_count;
	into->rma_count += from->rma_count;
	into->inject_count += from->inject_count;
	into->backlog.injected += from->backlog.injected;
	from->op_count = from->rma_count = from->inject_count = 0;
	from->backlog.injected = 0;
}

void weft_peer_merge(struct weft_peer *from, struct weft_peer *into)
{
	struct weft_ep *ep = from->ep;

	if (weft_peer_addr(into) == FI_ADDR_NOTAVAIL) {
		weft_peer_set_addr(into, from->address);
		into->dial_name = from->dial_name;
		into->reached = true;
		into->behind_nat = into->removed = false;
	}
	weft_peer_set_addr(from, FI_ADDR_NOTAVAIL);
	for (size_t i = 0; i < ep->addr_count; i++) {
		if (ep->peers_by_addr[i] != from)
			continue;
		weft_peer_unbind(from, i);
		weft_peer_bind(into, i);
	}
	move_ops(from, into);
	weft_peer_update_fast(into);
	weft_queue_resume(into);
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		if ((*each)->peer_merged)
			(*each)->peer_merged(from, into);
}

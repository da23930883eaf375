/* Making a connection's lanes, and losing them. */
#include <sys/random.h>

#include "base/log.h"
#include "rail/layer.h"

bool weft_rails_can_fail_over(const struct weft_conn *conn)
{
	return !conn->single && !conn->failed;
}

int rail_lane_prepare(struct rail_lane *lane, struct weft_offer *offer,
		      char *why)
{
	struct weft_iface *iface = lane->conn->iface;
	struct weft_conn *inner;
	int ret = rail_open_inner(iface, rail_owner(lane), why);

	offer->length = 0;
	offer->fd_count = offer->pid = 0;
	if (!ret)
		ret = iface->inner->prepare(
			iface->rails[rail_owner(lane)].inner,
			(struct weft_peer *)lane, offer, &inner, why);
	if (ret)
		return ret;
	lane->inner = inner;
	lane->state = RAIL_UNPROVED;
	return 0;
}

static void disconnect_lane(struct rail_lane *lane, enum rail_lane_state state)
{
	struct weft_conn *inner = lane->inner;

	lane->state = state;
	lane->inner = NULL;
	if (inner)
		lane->conn->iface->inner->disconnect(inner);
}

static void leave_out(struct rail_lane *lane, const char *why)
{
	weft_inform("a new connection leaves out %s: %s",
		    lane->conn->iface->pd->rails[lane->rail].label.name, why);
	disconnect_lane(lane, RAIL_UNUSED);
}

static struct weft_conn *new_conn(struct weft_iface *iface,
				  struct weft_peer *peer)
{
	struct weft_conn *conn = calloc(
		1, sizeof(*conn) + iface->pd->count * sizeof(*conn->lanes));

	if (!conn)
		return NULL;
	conn->iface = iface;
	conn->peer = peer;
	conn->handshake_fd = -1;
	TAILQ_INIT(&conn->unposted);
	TAILQ_INIT(&conn->transfers);
	TAILQ_INIT(&conn->finished);
	RAIL_EACH_LANE(lane, conn) {
		lane->conn = conn;
		lane->rail = lane->theirs = (uint8_t)(lane - conn->lanes);
		lane->fd = -1;
		TAILQ_INIT(&lane->posted);
		TAILQ_INIT(&lane->written);
		TAILQ_INIT(&lane->flushing);
	}
	return conn;
}

/* A NIC that is down is left out, and so is one that does not fit.  A shortage
 * is for the core to relieve. */
static int offer_rails(struct weft_conn *conn, struct weft_offer *offer,
		       char *why)
{
	const struct weft_pd *pd = conn->iface->pd;
	struct weft_offer inner;
	bool any = false;
	int ret = 0;

	rail_offer_start(offer, conn->token, false);
	RAIL_EACH_LANE(lane, conn) {
		const struct weft_rail_label *label =
			&pd->rails[lane->rail].label;

		inner.length = 0;
		if (!pd->sockets || lane == conn->lanes)
			ret = rail_lane_prepare(lane, &inner, why);
		if (ret == -FI_ENOSPC || ret == -FI_EMFILE)
			return ret;
		if (!ret && !rail_offer_add(offer, label, lane->rail, &inner))
			ret = weft_explain(why, -FI_EMSGSIZE,
					   "the offer has no room for it");
		if (ret)
			leave_out(lane, why);
		any |= !ret;
	}
	return any ? 0 : ret;
}

int rail_prepare(struct weft_iface *iface, struct weft_peer *peer,
		 struct weft_offer *offer, struct weft_conn **result, char *why)
{
	struct weft_conn *conn = new_conn(iface, peer);
	int ret;

	if (!conn)
		return weft_explain_memory(why, "allocate a connection");
	if (getentropy(&conn->token, sizeof(conn->token)))
		ret = weft_explain_errno(why, "get random bytes");
	else
		ret = offer_rails(conn, offer, why);
	if (ret)
		rail_disconnect(conn);
	else
		*result = conn;
	return ret;
}

static int connect_lane(struct rail_lane *lane,
			const struct rail_offers *offers, size_t place,
			char *why)
{
	struct weft_offer inner;

	inner.fd_count = inner.pid = 0;
	rail_offer_extract(offers, place, &inner);
	return lane->conn->iface->inner->connect(lane->inner, &inner, why);
}

/* The others join once the connection is up. */
static int connect_first_socket(struct weft_conn *conn,
				const struct rail_offers *offers, char *why)
{
	for (size_t i = 0; i < offers->head.count; i++)
		memcpy(&conn->peer_ips.ip[conn->peer_ips.count++],
		       offers->head.rails[i].label.address,
		       sizeof(struct in6_addr));
	conn->peer_token = offers->head.token;
	conn->single = offers->head.count == 1;
	return connect_lane(conn->lanes, offers, 0, why);
}

/* A lane of ours, and the place of its other end in the peer's offer. */
struct pair {
	struct rail_lane *lane;
	size_t place;
};

/* Fills `pairs`, in an order that the peer finds too, and closes the lanes that
 * are in none.  Returns how many there are. */
static size_t find_pairs(struct weft_conn *conn, const struct rail_offer *head,
			 struct pair *pairs)
{
	struct weft_rail_label ours[WEFT_RAILS_MAX] = {0};
	struct weft_rail_label theirs[WEFT_RAILS_MAX] = {0};
	struct rail_lane *lanes[WEFT_RAILS_MAX];
	struct pair sorted[WEFT_RAILS_MAX] = {0};
	int partner[WEFT_RAILS_MAX];
	size_t count = 0, found = 0;

	RAIL_EACH_LANE(lane, conn) {
		ours[count] = conn->iface->pd->rails[lane->rail].label;
		lanes[count] = lane;
		count += lane->inner != NULL;
	}
	for (size_t i = 0; i < head->count; i++)
		theirs[i] = head->rails[i].label;
	rail_pair(ours, count, theirs, head->count, partner);
	for (size_t i = 0; i < count; i++) {
		size_t place = (size_t)partner[i];

		if (partner[i] < 0)
			disconnect_lane(lanes[i], RAIL_UNUSED);
		else
			sorted[conn->token < head->token ? i : place] =
				(struct pair){lanes[i], place};
	}
	for (size_t i = 0; i < WEFT_RAILS_MAX; i++)
		if (sorted[i].lane)
			pairs[found++] = sorted[i];
	return found;
}

/* A transport may have other ways to a peer, such as shared memory. */
static bool takes_its_nic(const struct rail_lane *lane)
{
	const struct weft_pd *pd = lane->conn->iface->pd;

	return pd->rails[lane->rail].info.flags & WEFT_TRANSPORT_PINS ||
	       pd->inner.flags(lane->inner) & WEFT_TRANSPORT_PINS;
}

/* Only the first pair may join by another way, and is then the only one. */
static int connect_pair(const struct pair *pair, bool is_first,
			const struct rail_offers *offers, char *why)
{
	struct rail_lane *lane = pair->lane;
	struct weft_conn *conn = lane->conn;
	int ret = connect_lane(lane, offers, pair->place, why);

	if (!ret && !takes_its_nic(lane)) {
		if (is_first)
			conn->single = true;
		else
			ret = weft_explain(why, -FI_EHOSTUNREACH,
					   "it has no RDMA path to the peer");
	}
	if (ret) {
		leave_out(lane, why);
		return ret;
	}
	lane->theirs = (uint8_t)offers->head.rails[pair->place].index;
	if (conn->single)
		rail_lane_prove(lane);
	return 0;
}

static int connect_pairs(struct weft_conn *conn,
			 const struct rail_offers *offers, char *why)
{
	struct pair pairs[WEFT_RAILS_MAX];
	size_t count = find_pairs(conn, &offers->head, pairs);
	int ret = -FI_ENETDOWN;

	conn->single = count == 1;
	for (size_t i = 0; i < count; i++)
		if (i && conn->single)
			disconnect_lane(pairs[i].lane, RAIL_UNUSED);
		else
			ret = connect_pair(&pairs[i], !i, offers, why);
	return rail_any_lane(conn) ? 0 : ret;
}

int rail_connect(struct weft_conn *conn, const struct weft_offer *offer,
		 char *why)
{
	struct rail_offers offers;
	int ret = rail_offer_parse(offer, &offers, why);

	if (ret)
		return ret;
	conn->peer_alone = offers.head.alone;
	return conn->iface->pd->sockets
		       ? connect_first_socket(conn, &offers, why)
		       : connect_pairs(conn, &offers, why);
}

void rail_disconnect(struct weft_conn *conn)
{
	if (!conn->single && !conn->failed)
		rail_frames_push(conn, &(int){0});
	conn->failed = true;
	RAIL_EACH_LANE(lane, conn)
		lane->state = RAIL_UNUSED;
	RAIL_EACH_LANE(lane, conn) {
		disconnect_lane(lane, RAIL_UNUSED);
		if (lane->sock)
			weft_cm_sock_free(lane->sock);
		free(lane->why);
	}
	rail_unschedule(conn);
	rail_transfers_drop(conn);
	weft_replay_destroy(&conn->replay);
	free(conn);
}

static void make_main(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;

	/* Both sides begin by expecting frame 0. */
	conn->owes_resume = conn->main != NULL;
	conn->main = lane;
	weft_replay_rewind(&conn->replay);
}

void rail_lane_prove(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;
	const struct weft_pd *pd = conn->iface->pd;

	lane->state = RAIL_UP;
	lane->was_up = true;
	conn->iface->rails[lane->rail].warned = false;
	if (!conn->main || (!pd->sockets && lane->rail == pd->preferred))
		make_main(lane);
}

void rail_conn_fail(struct weft_conn *conn, int status, const char *why)
{
	conn->failed = true;
	rail_core->fail(conn->peer, status, why);
}

/* Until one is up, any that may yet come up will do. */
static struct rail_lane *find_other(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;

	RAIL_EACH_LANE(other, conn)
		if (other != lane &&
		    other->state == (conn->main ? RAIL_UP : RAIL_UNPROVED))
			return other;
	return NULL;
}

void rail_lane_fail(struct rail_lane *lane, int status, const char *why)
{
	struct weft_conn *conn = lane->conn;
	struct rail_lane *other;

	if (!rail_is_open(lane))
		return;
	other = find_other(lane);
	if (!other) {
		rail_conn_fail(conn, status, why);
		return;
	}
	lane->state = RAIL_FAILING;
	lane->why = strdup(why);
	/* If the peer has died, its other sockets may hold frames still, which
	 * its kernel would discard at a word from us. */
	if (lane->fd >= 0 && lane->was_up && status == -FI_ECONNRESET) {
		conn->was_reset = true;
		conn->owes_news = lane != conn->main;
	}
	if (lane == conn->main)
		make_main(other);
	rail_schedule(conn);
}

/* Only the peer's word on another lane shows that it was not the peer that
 * failed. */
static void report(const struct rail_lane *lane)
{
	struct weft_iface *iface = lane->conn->iface;
	const char *name = iface->pd->rails[lane->rail].label.name;
	const char *why = lane->why ? lane->why : "it failed";

	if (!lane->was_up) {
		weft_inform("%s does not reach a peer: %s", name, why);
		return;
	}
	iface->failovers++;
	if (!iface->rails[lane->rail].warned)
		weft_warn("the rail on %s has failed, and its traffic moves to "
			  "the others: %s",
			  name, why);
	iface->rails[lane->rail].warned = true;
}

int rail_lanes_retire(struct weft_conn *conn)
{
	int count = 0;

	RAIL_EACH_LANE(lane, conn) {
		if (lane->state == RAIL_FAILING) {
			disconnect_lane(lane, RAIL_CLOSED);
			rail_socket_discard(lane);
			if (conn->main && !conn->owes_news)
				rail_announce(conn);
			count++;
		}
		/* Until then a piece that was on its way might land late. */
		if (lane->state == RAIL_CLOSED && lane->closed_there) {
			lane->state = RAIL_UNUSED;
			conn->was_reset = false;
			report(lane);
			rail_pieces_reclaim(lane);
			if (conn->owes_news)
				rail_announce(conn);
			count++;
		}
	}
	return count;
}

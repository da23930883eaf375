#include <sys/param.h>

#include "sendq.h"

/* A peer that has not been busy for this long has no use for its loan. */
#define IDLE (100 * WEFT_MS)

enum {
	WINDOW_GROWTH = 4,
	RECALLS_AT_ONCE = 8,
};

static uint32_t loan_of(const struct weft_conn *conn)
{
	return conn->credit.window - VERBS_WINDOW_MIN;
}

/* The buffers beyond those that so many peers own.  Negative if too few. */
static int shared_buffers(const struct weft_iface *iface, uint32_t peers)
{
	return (int)iface->receives.count - (int)iface->receives.batch -
	       (int)peers * VERBS_PEER_BUFFERS;
}

static uint32_t unlent(const struct weft_iface *iface, uint32_t peers)
{
	return MIN((uint32_t)shared_buffers(iface, peers),
		   iface->settings.rx_depth) -
	       iface->loans.lent;
}

/* It shrinks by no more than is owed. */
static void set_window(struct weft_conn *conn, uint32_t window)
{
	struct verbs_loans *loans = &conn->iface->loans;
	uint32_t change = window - conn->credit.window;

	conn->credit.window = window;
	conn->credit.owed += change;
	loans->lent += change;
	if (conn->credit.listed)
		loans->lent_to_listed += change;
}

void verbs_credit_unlist(struct weft_conn *conn)
{
	struct verbs_loans *loans = &conn->iface->loans;

	if (!conn->credit.listed)
		return;
	conn->credit.listed = false;
	TAILQ_REMOVE(&loans->list, conn, credit.link);
	loans->listed_count--;
	loans->lent_to_listed -= loan_of(conn);
}

static void list_last(struct weft_conn *conn, uint64_t now)
{
	struct verbs_loans *loans = &conn->iface->loans;

	verbs_credit_unlist(conn);
	conn->credit.listed = true;
	conn->credit.updated_at = now;
	TAILQ_INSERT_TAIL(&loans->list, conn, credit.link);
	loans->listed_count++;
	loans->lent_to_listed += loan_of(conn);
}

int verbs_credit_open(struct weft_conn *conn, char *why)
{
	struct weft_iface *iface = conn->iface;
	uint32_t peers = iface->qp_count + 1, loan;

	if (shared_buffers(iface, peers) < (int)iface->settings.rx_depth) {
		/* For an eighth more peers, so that registrations are few. */
		uint32_t planned =
			MIN(peers + peers / 8, iface->settings.queue_pairs);
		int status = verbs_receives_grow(
			&iface->receives, iface->pd->ibv,
			iface->settings.rx_depth -
				shared_buffers(iface, planned),
			why);

		/* Short of locked memory, there is just less to lend. */
		if (status &&
		    shared_buffers(iface, peers) < (int)iface->loans.lent)
			return status;
	}
	loan = MIN(unlent(iface, peers) / 4, VERBS_WINDOW_MAX / 2);
	conn->credit.window = VERBS_WINDOW_MIN + loan;
	iface->loans.lent += loan;
	if (loan)
		list_last(conn, weft_now());
	return 0;
}

void verbs_credit_close(struct weft_conn *conn)
{
	verbs_credit_unlist(conn);
	conn->iface->loans.lent -= loan_of(conn);
}

static void post_empty(struct weft_conn *conn, enum verbs_kind kind,
		       uint32_t returned)
{
	const struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.imm_data = verbs_credit_pay(&conn->credit, kind) |
			    htobe32(returned << VERBS_CREDIT_BITS),
	};

	verbs_post(conn, &wr);
	verbs_doorbell(conn);
}

/* Keeps what is owed, as far as the loan goes. */
static void withhold(struct weft_conn *conn)
{
	set_window(conn,
		   conn->credit.window - MIN(conn->credit.owed, loan_of(conn)));
}

static void recall_idle_loans(struct weft_iface *iface, uint64_t now)
{
	for (int i = 0; i < RECALLS_AT_ONCE; i++) {
		struct weft_conn *conn = TAILQ_FIRST(&iface->loans.list);

		if (now - conn->credit.updated_at < IDLE)
			return;
		withhold(conn);
		/* One that we have not heard from may not have connected. */
		if (loan_of(conn) &&
		    !(conn->credit.spent && verbs_can_send(conn))) {
			list_last(conn, now);
			continue;
		}
		verbs_credit_unlist(conn);
		if (loan_of(conn)) {
			conn->credit.left--;
			post_empty(conn, VERBS_RECALL, 0);
		}
	}
}

/* The listed peers get equal shares, and one share is left for a newcomer. */
static uint32_t affordable_window(const struct weft_conn *conn)
{
	const struct verbs_loans *loans = &conn->iface->loans;
	uint32_t spare = unlent(conn->iface, conn->iface->qp_count);
	uint32_t share =
		(spare + loans->lent_to_listed) / (loans->listed_count + 1);

	return VERBS_WINDOW_MIN + MIN(share, loan_of(conn) + spare);
}

static uint32_t wished_window(const struct weft_conn *conn)
{
	return MIN(WINDOW_GROWTH * conn->credit.window, VERBS_WINDOW_MAX);
}

static bool is_short(const struct weft_iface *iface, uint32_t window,
		     uint32_t wish)
{
	return window < wish && window <= iface->settings.rx_depth / 4;
}

void verbs_credit_renew(struct weft_conn *conn)
{
	uint32_t wish = wished_window(conn), window;
	uint64_t now = weft_now();

	if (!conn->credit.listed)
		list_last(conn, now);
	window = MIN(wish, affordable_window(conn));
	/* One with more than its share comes to look idle, and is recalled. */
	if (window < conn->credit.window)
		return;
	list_last(conn, now);
	set_window(conn, window);
	if (is_short(conn->iface, window, wish))
		recall_idle_loans(conn->iface, now);
}

static void update(struct weft_conn *conn)
{
	struct verbs_credit *credit = &conn->credit;
	uint32_t wish = wished_window(conn);
	uint32_t held = credit->window - credit->owed, window;
	uint64_t now = weft_now();

	list_last(conn, now);
	window = MIN(wish, affordable_window(conn));
	credit->before_update = credit->spent + held;
	/* It must bring some credit, or we could not tell that it arrived. */
	set_window(conn, MAX(window, held + 1));
	post_empty(conn, VERBS_UPDATE, 0);
	if (is_short(conn->iface, window, wish))
		recall_idle_loans(conn->iface, now);
}

static void return_loan(struct weft_conn *conn)
{
	uint32_t left = conn->credit.left;

	conn->credit.recalled = false;
	if (left <= VERBS_WINDOW_MIN)
		return;
	conn->credit.left = VERBS_WINDOW_MIN;
	post_empty(conn, VERBS_RETURN, left - 1 - VERBS_WINDOW_MIN);
}

static bool needs_update(const struct verbs_credit *credit)
{
	/* Once passed, `before_update` may be any distance behind. */
	return verbs_credit_is_due(credit) &&
	       credit->before_update - credit->spent >=
		       credit->window - credit->owed;
}

void verbs_credit_review(struct weft_conn *conn)
{
	const struct verbs_credit *credit = &conn->credit;

	if (credit->owed > credit->window) {
		verbs_conn_fail(conn, -FI_EIO,
				"the peer sent more than it had credit for");
		return;
	}
	if (credit->recalled && conn->room)
		return_loan(conn);
	if (needs_update(credit) && conn->room)
		update(conn);
	if (credit->recalled || needs_update(credit))
		conn->stalled |= VERBS_STALL_CREDIT;
	else
		conn->stalled &= ~VERBS_STALL_CREDIT;
}

void verbs_credit_take_back(struct weft_conn *conn, uint32_t count)
{
	verbs_credit_charge(&conn->credit, count);
	if (conn->credit.owed <= conn->credit.window)
		withhold(conn);
}

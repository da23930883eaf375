/*
 * Only a flush completes an MPI_Put or a compare-and-swap, a flush blocks, and
 * in many libraries it blocks until the target calls MPI.  So transfers wait in
 * a queue behind a probe: a one-word MPI_Rget, which can be tested.  Once it
 * shows that the target is being served, a batch is issued and flushed in one
 * go.  Between polls MPI holds none of the application's buffers.
 *
 * The word says whether the target has ended the connection.  It is read again
 * after gets, since the target may have reused their source meanwhile.
 */
#include "transfer.h"

#include <stdlib.h>
#include <string.h>

#include "conn.h"
#include "window.h"

enum {
	BATCH_COUNT = 64,
	BATCH_BYTES = 4 << 20, /* bounds the time in one poll */
	RANGE_TRIES = 16,
};

enum transfer_kind {
	TRANSFER_PUT,
	TRANSFER_GET,
	TRANSFER_ATOMIC,
};

union word {
	uint32_t narrow;
	uint64_t wide;
};

struct transfer {
	STAILQ_ENTRY(transfer) link;
	enum transfer_kind kind;
	struct weft_op *op;
	struct weft_key key;
	uint64_t remote;
	char *local;   /* for an atomic, where the result goes */
	size_t length; /* not yet issued */
	int code;      /* MPI's */
	enum weft_atomic_op operation;
	union word operand, compare, result;
};

static int post(struct weft_conn *conn, const struct transfer *wanted)
{
	struct transfer *transfer = malloc(sizeof(*transfer));

	if (!transfer)
		return -FI_ENOMEM;
	*transfer = *wanted;
	world_lock();
	STAILQ_INSERT_TAIL(&conn->transfers, transfer, link);
	conn_make_ready(conn);
	world_unlock();
	host->need_poll(conn->iface->route);
	return WEFT_POSTED;
}

static int post_rma(struct weft_conn *conn, enum transfer_kind kind,
		    const struct weft_rma *rma)
{
	struct transfer transfer = {
		.kind = kind,
		.op = rma->op,
		.key = *rma->key,
		.remote = rma->remote,
		.local = rma->local,
		.length = rma->length,
	};

	return post(conn, &transfer);
}

int transfer_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return post_rma(conn, TRANSFER_PUT, rma);
}

int transfer_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return post_rma(conn, TRANSFER_GET, rma);
}

static union word word_of(uint64_t value, size_t width)
{
	return width == 4 ? (union word){.narrow = (uint32_t)value}
			  : (union word){.wide = value};
}

int transfer_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
{
	struct transfer transfer = {
		.kind = TRANSFER_ATOMIC,
		.op = atomic->op,
		.key = *atomic->key,
		.remote = atomic->remote,
		.local = atomic->result,
		.length = atomic->width,
		.operation = atomic->kind,
		.operand = word_of(atomic->operand, atomic->width),
		.compare = word_of(atomic->compare, atomic->width),
	};

	return post(conn, &transfer);
}

/* Open MPI can miss an attached range while the target attaches another.  The
 * call has then done nothing, and the next one looks again. */
static bool try_again(int code, int *tries)
{
	int kind;

	return code && ++*tries < RANGE_TRIES &&
	       !MPI_Error_class(code, &kind) && kind == MPI_ERR_RMA_RANGE;
}

static int issue_atomic(struct transfer *transfer, int rank)
{
	const MPI_Op ops[] = {
		[WEFT_ATOMIC_ADD] = MPI_SUM,  [WEFT_ATOMIC_SWAP] = MPI_REPLACE,
		[WEFT_ATOMIC_AND] = MPI_BAND, [WEFT_ATOMIC_OR] = MPI_BOR,
		[WEFT_ATOMIC_XOR] = MPI_BXOR, [WEFT_ATOMIC_READ] = MPI_NO_OP,
	};
	MPI_Datatype type = transfer->length == 4 ? MPI_UINT32_T : MPI_UINT64_T;
	MPI_Aint address = (MPI_Aint)transfer->remote;

	if (transfer->operation == WEFT_ATOMIC_CSWAP)
		return MPI_Compare_and_swap(
			&transfer->operand, &transfer->compare,
			&transfer->result, type, rank, address, window);
	return MPI_Fetch_and_op(&transfer->operand, &transfer->result, type,
				rank, address, ops[transfer->operation],
				window);
}

/* How much of the transfer lies in the attachment where it starts. */
static size_t piece_length(const struct transfer *transfer)
{
	for (uint64_t i = 0; i < transfer->key.count; i++) {
		uint64_t end = transfer->key.ends[i];

		if (transfer->remote < end)
			return end - transfer->remote < transfer->length
				       ? end - transfer->remote
				       : transfer->length;
	}
	return 0;
}

static int issue_piece(struct transfer *transfer, int rank, size_t *budget)
{
	size_t length = piece_length(transfer);
	int count = (int)(length < *budget ? length : *budget);
	MPI_Aint address = (MPI_Aint)transfer->remote;
	int code;

	if (!count)
		return MPI_ERR_RMA_RANGE;
	code = transfer->kind == TRANSFER_PUT
		       ? MPI_Put(transfer->local, count, MPI_BYTE, rank,
				 address, count, MPI_BYTE, window)
		       : MPI_Get(transfer->local, count, MPI_BYTE, rank,
				 address, count, MPI_BYTE, window);
	if (code)
		return code;
	transfer->local += count;
	transfer->remote += count;
	transfer->length -= count;
	*budget -= count;
	return MPI_SUCCESS;
}

/* Returns whether all of the transfer has been issued, or has failed. */
static bool issue(struct transfer *transfer, int rank, size_t *budget)
{
	int tries = 0;

	if (transfer->kind == TRANSFER_ATOMIC) {
		do
			transfer->code = issue_atomic(transfer, rank);
		while (try_again(transfer->code, &tries));
		return true;
	}
	while (transfer->length && !transfer->code) {
		if (!*budget)
			return false;
		do
			transfer->code = issue_piece(transfer, rank, budget);
		while (try_again(transfer->code, &tries));
	}
	return true;
}

static MPI_Aint anchor_word(const struct weft_conn *conn)
{
	return window_anchor_word(&STAILQ_FIRST(&conn->transfers)->key,
				  conn->peer_serial);
}

/* Its close follows its frames in the stream, and breaks the connection. */
static bool is_shut_out(const struct weft_conn *conn, uint64_t word)
{
	return word == conn->peer_serial;
}

/* Returns how many transfers at the head of the queue have ended. */
static int run_batch(struct weft_conn *conn)
{
	struct transfer *transfer = STAILQ_FIRST(&conn->transfers);
	int rank = conn->rank->number, count = 0, code;
	char why[WEFT_REASON_SIZE];
	size_t budget = BATCH_BYTES;
	bool gets = false;
	uint64_t word = 0;

	while (transfer && count < BATCH_COUNT &&
	       issue(transfer, rank, &budget)) {
		gets |= transfer->kind == TRANSFER_GET;
		transfer = STAILQ_NEXT(transfer, link);
		count++;
	}
	code = MPI_Win_flush(rank, window);
	if (!code && gets) {
		int tries = 0;

		do
			code = MPI_Get(&word, sizeof(word), MPI_BYTE, rank,
				       anchor_word(conn), sizeof(word),
				       MPI_BYTE, window);
		while (try_again(code, &tries));
		code = code ? code : MPI_Win_flush(rank, window);
	}
	if (!code)
		return gets && is_shut_out(conn, word) ? 0 : count;
	conn_break(conn, explain_mpi(why, "MPI_Win_flush", code), why);
	return 0;
}

static int start_probe(struct weft_conn *conn)
{
	int code, tries = 0;

	conn->probe = message_new(sizeof(uint64_t));
	if (!conn->probe)
		return MPI_ERR_NO_MEM;
	/* The target's poll does not see MPI serving us, and an idle
	 * interface is polled ever more rarely. */
	conn_nudge(conn);
	do
		code = MPI_Rget(conn->probe->data, sizeof(uint64_t), MPI_BYTE,
				conn->rank->number, anchor_word(conn),
				sizeof(uint64_t), MPI_BYTE, window,
				&conn->probe->request);
	while (try_again(code, &tries));
	return code;
}

static bool target_answers(struct weft_conn *conn)
{
	char why[WEFT_REASON_SIZE];
	int done = 0, code = conn->probe ? 0 : start_probe(conn);
	uint64_t word = 0;

	if (!code)
		code = MPI_Test(&conn->probe->request, &done,
				MPI_STATUS_IGNORE);
	if (code)
		conn_break(conn, explain_mpi(why, "MPI_Rget", code), why);
	if (done && !code)
		memcpy(&word, conn->probe->data, sizeof(word));
	if (code || done) {
		free(conn->probe);
		conn->probe = NULL;
	}
	return done && !code && !is_shut_out(conn, word);
}

static void complete_first(struct weft_conn *conn)
{
	struct transfer *transfer = STAILQ_FIRST(&conn->transfers);
	char why[WEFT_REASON_SIZE];
	int status = 0;

	STAILQ_REMOVE_HEAD(&conn->transfers, link);
	if (transfer->code) {
		status = explain_mpi(why, "an access to the MPI window",
				     transfer->code);
		host->log(WEFT_LOG_WARN, "%s", why);
	} else if (transfer->kind == TRANSFER_ATOMIC && transfer->local) {
		memcpy(transfer->local, &transfer->result, transfer->length);
	}
	world_unlock();
	host->complete(transfer->op, status);
	free(transfer);
	world_lock();
}

int transfer_progress(struct weft_conn *conn)
{
	int count;

	if (conn->status || STAILQ_EMPTY(&conn->transfers) ||
	    !target_answers(conn))
		return 0;
	count = run_batch(conn);
	for (int i = 0; i < count; i++)
		complete_first(conn);
	return count ? count : 1;
}

void transfer_drop_all(struct weft_conn *conn)
{
	struct transfer *transfer;

	while ((transfer = STAILQ_FIRST(&conn->transfers))) {
		STAILQ_REMOVE_HEAD(&conn->transfers, link);
		free(transfer);
	}
}

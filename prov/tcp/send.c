/* Frames and puts, from the core to the socket. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "tcp.h"

/* A frame that comes this soon after a write, with no poll between, is part of
 * a burst. */
#define BURST_GAP (5 * WEFT_US)

enum {
	/* Longer payloads are written from where they are.  Copying one of 8
	 * KiB into a burst more than doubles the bandwidth. */
	COPY_MAX = 16 << 10,
	HOLD_MAX = 48 << 10, /* an outbox with more takes no frame */
	LONG_PUT = 512 << 10,
	LONG_BURST = 4, /* frames held */
	OUTBOX_SIZE = HOLD_MAX + 2 * sizeof(struct tcp_record) + TCP_MAX_FRAME,
};

static size_t lesser(size_t a, size_t b)
{
	return a < b ? a : b;
}

static bool is_empty(const struct tcp_outbox *outbox)
{
	return outbox->head == outbox->tail && !outbox->borrowed_left;
}

static void append(struct tcp_outbox *outbox, const void *bytes, size_t length)
{
	if (length)
		memcpy(outbox->buffer + outbox->tail, bytes, length);
	outbox->tail += length;
}

static void borrow(struct tcp_outbox *outbox, const void *bytes, size_t length)
{
	outbox->lead = outbox->tail;
	outbox->borrowed = bytes;
	outbox->borrowed_left = length;
}

static void consume(struct weft_conn *conn, size_t count)
{
	struct tcp_outbox *outbox = &conn->outbox;

	conn->window.written += count;
	if (outbox->borrowed_left) {
		size_t own = lesser(count, outbox->lead - outbox->head);
		size_t borrowed = lesser(count - own, outbox->borrowed_left);

		outbox->borrowed += borrowed;
		outbox->borrowed_left -= borrowed;
		count -= borrowed;
	}
	outbox->head += count;
	if (!is_empty(outbox))
		return;
	conn->window.frames_written += outbox->frames;
	outbox->head = outbox->tail = outbox->frames = 0;
}

static ssize_t write_pieces(int fd, const struct tcp_outbox *outbox)
{
	struct iovec pieces[] = {
		{outbox->buffer + outbox->head, outbox->lead - outbox->head},
		{(char *)outbox->borrowed, outbox->borrowed_left},
		{outbox->buffer + outbox->lead, outbox->tail - outbox->lead}};

	return sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 3},
		       MSG_NOSIGNAL);
}

/* One system call.  Returns whether the socket took anything. */
static bool write_outbox(struct weft_conn *conn)
{
	struct tcp_outbox *outbox = &conn->outbox;
	ssize_t count;

	if (is_empty(outbox) || outbox->error)
		return false;
	count = outbox->borrowed_left
			? write_pieces(conn->output, outbox)
			: send(conn->output, outbox->buffer + outbox->head,
			       outbox->tail - outbox->head, MSG_NOSIGNAL);
	if (count > 0) {
		consume(conn, (size_t)count);
	} else if (errno != EAGAIN && errno != EINTR && errno != ENOBUFS &&
		   errno != ENOMEM) {
		/* Reading reports it, after the frames that have come. */
		outbox->error = errno;
		shutdown(conn->output, SHUT_RDWR);
	}
	return count > 0;
}

static bool take_buffer(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	if (conn->outbox.buffer)
		return true;
	conn->outbox.buffer = iface->spare ? iface->spare : malloc(OUTBOX_SIZE);
	iface->spare = NULL;
	if (conn->outbox.buffer)
		return true;
	conn->outbox.error = ENOMEM;
	shutdown(conn->output, SHUT_RDWR);
	return false;
}

static void return_buffer(struct weft_conn *conn)
{
	if (conn->iface->spare)
		free(conn->outbox.buffer);
	else
		conn->iface->spare = conn->outbox.buffer;
	conn->outbox.buffer = NULL;
}

static void set_dirty(struct weft_conn *conn, bool dirty)
{
	if (dirty && !conn->dirty)
		LIST_INSERT_HEAD(&conn->iface->dirty, conn, dirty_link);
	else if (!dirty && conn->dirty)
		LIST_REMOVE(conn, dirty_link);
	conn->dirty = dirty;
}

/* Writes, and leaves whatever the socket does not take to epoll. */
static bool write_now(struct weft_conn *conn)
{
	struct tcp_outbox *outbox = &conn->outbox;
	bool wrote = write_outbox(conn);
	bool blocked = !is_empty(outbox) && !outbox->error;

	set_dirty(conn, false);
	if (is_empty(outbox))
		return_buffer(conn);
	if (blocked == conn->blocked)
		return wrote;
	conn->blocked = blocked;
	if (tcp_watch(conn)) {
		outbox->error = ENOMEM;
		shutdown(conn->output, SHUT_RDWR);
	}
	return wrote;
}

/* Whether a short frame may wait for those that will follow it.  Two in a row
 * are not yet a burst, unless the last burst was long. */
static bool may_hold(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	uint64_t now;

	if (iface->polling ||
	    (conn->outbox.frames > 1 && iface->flusher.awaited))
		return true;
	if (conn->wrote_in != iface->polls) {
		conn->run = 0;
		return false;
	}
	now = weft_now();
	if (now - conn->wrote_at > BURST_GAP)
		conn->run = 0;
	return conn->run > !conn->bursty && tcp_flusher_promise(iface, now);
}

static void write_frame(struct weft_conn *conn)
{
	struct tcp_outbox *outbox = &conn->outbox;

	write_now(conn);
	/* The caller wants its buffer back. */
	if (outbox->borrowed_left) {
		append(outbox, outbox->borrowed, outbox->borrowed_left);
		outbox->borrowed_left = 0;
	}
	conn->run++;
	conn->wrote_in = conn->iface->polls;
	conn->wrote_at = weft_now();
}

static int add_frame(struct weft_conn *conn, const struct tcp_record *record,
		     const void *payload)
{
	struct tcp_outbox *outbox = &conn->outbox;
	bool is_short = record->length <= COPY_MAX;

	if (outbox->error || outbox->tail > HOLD_MAX ||
	    (conn->blocked && !is_short) || !take_buffer(conn))
		return WEFT_RETRY;
	append(outbox, record, sizeof(*record));
	outbox->frames++;
	if (is_short)
		append(outbox, payload, record->length);
	else
		borrow(outbox, payload, record->length);
	if (conn->blocked)
		return WEFT_DONE;
	if (is_short && outbox->tail <= HOLD_MAX && may_hold(conn))
		set_dirty(conn, true);
	else
		write_frame(conn);
	return WEFT_DONE;
}

int tcp_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length)
{
	const struct tcp_record record = {TCP_RECORD_FRAME, (uint32_t)length,
					  .header = *header};
	struct weft_iface *iface = conn->iface;
	int ret;

	if (conn->ended)
		return WEFT_RETRY;
	pthread_mutex_lock(&iface->mutex);
	ret = add_frame(conn, &record, payload);
	pthread_mutex_unlock(&iface->mutex);
	if ((conn->dirty || conn->blocked) && !iface->polling)
		iface->host->need_poll(iface->route);
	return ret;
}

/* The kernel is asked once for a burst, when that has been written. */
size_t tcp_unsent(struct weft_conn *conn)
{
	const struct tcp_window *window = &conn->window;
	size_t frames;

	pthread_mutex_lock(&conn->iface->mutex);
	frames = conn->outbox.frames;
	if (frames && conn->dirty)
		frames += window->frames_written - window->frames_left;
	else
		frames += tcp_window_unsent(conn);
	pthread_mutex_unlock(&conn->iface->mutex);
	return frames;
}

static void add_segment(struct weft_conn *conn)
{
	struct tcp_outbox *outbox = &conn->outbox;
	struct tcp_put *put = &conn->put;
	const struct tcp_record record = {
		TCP_RECORD_PUT, (uint32_t)lesser(put->left, TCP_MAX_SEGMENT),
		.memory = put->memory, .address = put->remote};

	if (!put->left || outbox->borrowed_left || outbox->tail > HOLD_MAX ||
	    !take_buffer(conn))
		return;
	append(outbox, &record, sizeof(record));
	borrow(outbox, put->local, record.length);
	put->local += record.length;
	put->remote += record.length;
	put->left -= record.length;
}

static void write_held(struct weft_iface *iface, const struct weft_conn *except)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->dirty, dirty_link)
		if (conn != except)
			write_outbox(conn);
	iface->flusher.awaited = false;
}

/* Goes on until the socket is full, or all is written. */
static bool write_all(struct weft_conn *conn)
{
	bool wrote = false;

	/* The flusher could not have the mutex in time. */
	if (conn->put.left && conn->iface->flusher.awaited)
		write_held(conn->iface, conn);
	do {
		add_segment(conn);
		wrote |= write_now(conn);
	} while (conn->put.left && !conn->blocked && !conn->outbox.error);
	return wrote;
}

static bool put_is_written(const struct weft_conn *conn)
{
	return !conn->put.left && !conn->outbox.borrowed_left;
}

/* The core's next frame follows on the same stream, so to the receiver a put
 * that is written is visible. */
int tcp_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct weft_iface *iface = conn->iface;
	bool written;

	if (conn->put.op || conn->blocked || conn->ended)
		return WEFT_RETRY;
	if (rma->length >= LONG_PUT)
		tcp_conn_suit_bulk(conn);
	conn->put = (struct tcp_put){.local = rma->local,
				     .memory = rma->key->memory,
				     .remote = rma->remote,
				     .left = rma->length};
	pthread_mutex_lock(&iface->mutex);
	write_all(conn);
	written = put_is_written(conn);
	pthread_mutex_unlock(&iface->mutex);
	if (written)
		return WEFT_DONE;
	conn->put.op = rma->op;
	iface->host->need_poll(iface->route);
	return WEFT_POSTED;
}

int tcp_flush(struct weft_conn *conn)
{
	struct weft_op *op = conn->put.op;
	bool wrote, written;

	pthread_mutex_lock(&conn->iface->mutex);
	wrote = write_all(conn);
	written = op && put_is_written(conn);
	pthread_mutex_unlock(&conn->iface->mutex);
	if (written) {
		conn->put.op = NULL;
		conn->iface->host->complete(op, 0);
	}
	return wrote;
}

int tcp_flush_dirty(struct weft_iface *iface)
{
	struct weft_conn *conn;
	int count = 0;

	pthread_mutex_lock(&iface->mutex);
	for (; (conn = LIST_FIRST(&iface->dirty)); count++) {
		if (iface->flusher.awaited)
			conn->bursty = conn->outbox.frames >= LONG_BURST;
		write_now(conn);
	}
	iface->flusher.awaited = false;
	pthread_mutex_unlock(&iface->mutex);
	return count;
}

void tcp_write_held(struct weft_iface *iface)
{
	write_held(iface, NULL);
}

void tcp_outbox_close(struct weft_conn *conn)
{
	pthread_mutex_lock(&conn->iface->mutex);
	/* A put's buffer is not touched again. */
	if (!conn->outbox.borrowed_left)
		write_outbox(conn);
	set_dirty(conn, false);
	return_buffer(conn);
	pthread_mutex_unlock(&conn->iface->mutex);
}

/* From the socket to the core.  The bytes may be anything, in any pieces. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tcp.h"

/* Reading takes the socket's lock from the arriving packets.  While this much
 * of a put is to come, a pause between reads adds 6 to 10% to the bandwidth. */
#define READ_PAUSE (20 * WEFT_US)

enum {
	PAUSE_ABOVE = 256 << 10,
	/* While a put is expected, this is all that is read before knowing what
	 * it is, and so all of a put that can be copied. */
	LOOKAHEAD = 512
};

static bool has_record(const struct tcp_parser *parser)
{
	return parser->record_bytes == sizeof(parser->record);
}

static size_t payload_left(const struct tcp_parser *parser)
{
	return has_record(parser)
		       ? parser->record.length - parser->payload_bytes
		       : 0;
}

/* Where the next byte of the payload belongs, or NULL if it is not wanted. */
static char *destination(struct weft_conn *conn)
{
	const struct tcp_parser *parser = &conn->parser;
	const struct tcp_record *record = &parser->record;
	const struct weft_memory *memory;
	uint64_t offset;

	if (record->kind == TCP_RECORD_FRAME)
		return parser->payload + parser->payload_bytes;
	memory = tcp_memory_find(conn->iface, record->memory);
	if (!memory)
		return NULL;
	offset = record->address - (uintptr_t)memory->base;
	if (offset <= memory->length &&
	    record->length <= memory->length - offset)
		return memory->base + offset + parser->payload_bytes;
	tcp_conn_fail(conn, -FI_ECONNABORTED, "it sent a put out of bounds");
	return NULL;
}

/* So many more bytes of the payload are in place.  Returns frames delivered. */
static int advance(struct weft_conn *conn, size_t count)
{
	struct tcp_parser *parser = &conn->parser;
	char *payload = parser->payload;

	parser->payload_bytes += count;
	if (payload_left(parser))
		return 0;
	parser->record_bytes = parser->payload_bytes = 0;
	parser->payload = NULL;
	if (!payload)
		return 0;
	conn->iface->host->deliver(conn->peer, &parser->record.header, payload,
				   parser->record.length);
	free(payload);
	return 1;
}

static bool is_sound(const struct tcp_record *record)
{
	return record->kind == TCP_RECORD_FRAME
		       ? record->length <= TCP_MAX_FRAME
		       : record->kind == TCP_RECORD_PUT && record->length &&
				 record->length <= TCP_MAX_SEGMENT;
}

/* Returns how many of the bytes belong to the record. */
static size_t read_record(struct tcp_parser *parser, const char *bytes,
			  size_t count)
{
	size_t missing = sizeof(parser->record) - parser->record_bytes;

	if (count > missing)
		count = missing;
	if (likely(count == sizeof(parser->record)))
		memcpy(&parser->record, bytes, sizeof(parser->record));
	else
		memcpy((char *)&parser->record + parser->record_bytes, bytes,
		       count);
	parser->record_bytes += count;
	return count;
}

/* A record is whole, and `count` bytes follow it.  Returns whether it is a
 * frame that lies among those. */
static bool begin(struct weft_conn *conn, size_t count)
{
	struct tcp_parser *parser = &conn->parser;

	if (unlikely(!is_sound(&parser->record))) {
		tcp_conn_fail(conn, -FI_ECONNABORTED,
			      "it sent a malformed record");
		return false;
	}
	if (parser->record.kind != TCP_RECORD_FRAME)
		return false;
	if (likely(parser->record.length <= count))
		return true;
	parser->payload = malloc(parser->record.length);
	if (!parser->payload)
		tcp_conn_fail(conn, -FI_ENOMEM,
			      "we ran out of memory while serving it");
	return false;
}

/* Returns frames delivered. */
static int parse(struct weft_conn *conn, const char *bytes, size_t count)
{
	struct tcp_parser *parser = &conn->parser;
	const char *end = bytes + count;
	int frames = 0;

	while (bytes < end && !conn->ended) {
		size_t piece = payload_left(parser);

		if (piece) {
			char *to = destination(conn);

			if (piece > (size_t)(end - bytes))
				piece = (size_t)(end - bytes);
			if (to)
				memcpy(to, bytes, piece);
			frames += advance(conn, piece);
			bytes += piece;
			continue;
		}
		bytes += read_record(parser, bytes, (size_t)(end - bytes));
		if (!has_record(parser) || !begin(conn, (size_t)(end - bytes)))
			continue;
		parser->record_bytes = 0;
		conn->iface->host->deliver(conn->peer, &parser->record.header,
					   bytes, parser->record.length);
		bytes += parser->record.length;
		frames++;
	}
	return frames;
}

/* `error` is 0 at the end of the stream. */
static int end_stream(struct weft_conn *conn, int error)
{
	char why[WEFT_REASON_SIZE];

	pthread_mutex_lock(&conn->iface->mutex);
	error = error ? error : conn->outbox.error;
	pthread_mutex_unlock(&conn->iface->mutex);
	if (!error || error == ECONNRESET || error == EPIPE) {
		tcp_conn_fail(conn, -FI_ECONNRESET,
			      "it closed its endpoint, or died");
		return 1;
	}
	errno = error;
	error = weft_explain_memory(why, "use its socket");
	tcp_conn_fail(conn, error, why);
	return 1;
}

int tcp_receive(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	struct tcp_parser *parser = &conn->parser;
	size_t direct = payload_left(parser);
	size_t room =
		iface->exposed && !parser->flooded ? LOOKAHEAD : TCP_INBOX_SIZE;
	char *to = direct ? destination(conn) : NULL;
	uint64_t began;
	ssize_t got;
	int frames = 0;

	if (unlikely(conn->ended))
		return 1;
	if (unlikely(parser->resume_at) && weft_now() < parser->resume_at)
		return 1;
	began = direct > PAUSE_ABOVE ? weft_now() : 0;
	parser->resume_at = 0;
	if (to) {
		got = readv(
			conn->input,
			(struct iovec[]){{to, direct}, {iface->inbox, room}},
			2);
	} else {
		room = direct ? TCP_INBOX_SIZE : room;
		direct = 0;
		got = recv(conn->input, iface->inbox, room, 0);
	}
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (got <= 0)
		return end_stream(conn, got ? errno : 0);
	if (direct > (size_t)got)
		direct = (size_t)got;
	if (direct)
		frames = advance(conn, direct);
	frames += parse(conn, iface->inbox, (size_t)got - direct);
	parser->flooded = (size_t)got - direct == room &&
			  payload_left(parser) < LOOKAHEAD;
	if (began && payload_left(parser) > PAUSE_ABOVE)
		parser->resume_at = began + READ_PAUSE;
	return frames ? frames : 1;
}

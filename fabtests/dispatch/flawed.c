/* The example transport, with the fault that the variable FLAW names. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft/transport.h>

extern const struct weft_transport_ops sound_transport;

/* The header declares the exported table constant. */
struct weft_transport_ops table __asm__("weft_transport");

static int has_flaw(const char *name)
{
	const char *flaw = getenv("FLAW");

	return flaw && !strcmp(flaw, name);
}

static int flawed_query(const struct weft_host *host,
			struct weft_transport_info *info, char *why)
{
	int ret = sound_transport.query(host, info, why);

	if (has_flaw("small-frames"))
		info->max_frame = WEFT_FRAME_MIN - 1;
	if (has_flaw("no-thread"))
		info->flags |= WEFT_TRANSPORT_NO_THREAD;
	if (has_flaw("remote"))
		info->flags &= ~WEFT_TRANSPORT_LOCAL;
	if (!has_flaw("no-device"))
		return ret;
	snprintf(why, WEFT_REASON_SIZE, "no \"loom\" \\ here\n: plug one in");
	return -FI_ENODEV;
}

static int flawed_open(struct weft_route *route, uint64_t endpoint,
		       struct weft_transport_info *info,
		       struct weft_iface **iface, char *why)
{
	snprintf(why, WEFT_REASON_SIZE, "the loom is jammed");
	return -FI_EIO;
}

/* Short frames pass, so that the fault comes after connecting. */
static int flawed_send(struct weft_conn *conn, const struct weft_header *header,
		       const void *payload, size_t length)
{
	static char copy[WEFT_FRAME_MIN];

	if (length < sizeof(copy) / 2 || length > sizeof(copy))
		return sound_transport.send(conn, header, payload, length);
	if (has_flaw("crashes"))
		raise(SIGSEGV);
	while (has_flaw("hangs"))
		pause();
	memcpy(copy, payload, length);
	copy[length - 1] ^= 1;
	return sound_transport.send(conn, header, copy, length);
}

__attribute__((constructor)) static void fill_table(void)
{
	const size_t required = offsetof(struct weft_transport_ops, arm);

	table = sound_transport;
	table.query = flawed_query;
	if (has_flaw("abi"))
		table.abi++;
	if (has_flaw("corrupts") || has_flaw("crashes") || has_flaw("hangs"))
		table.send = flawed_send;
	if (has_flaw("cannot-open"))
		table.open = flawed_open;
	if (has_flaw("cannot-load"))
		raise(SIGSEGV);
	if (has_flaw("no-send"))
		table.send = NULL;
	if (has_flaw("older")) {
		/* Whoever calls a slot beyond the size crashes. */
		table.size = required;
		memset((char *)&table + required, 1, sizeof(table) - required);
	}
}

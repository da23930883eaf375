/* The example transport, with the fault that the variable FLAW names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

__attribute__((constructor)) static void fill_table(void)
{
	const size_t required = offsetof(struct weft_transport_ops, arm);

	table = sound_transport;
	table.query = flawed_query;
	if (has_flaw("abi"))
		table.abi++;
	if (has_flaw("no-send"))
		table.send = NULL;
	if (has_flaw("older")) {
		/* Whoever calls a slot beyond the size crashes. */
		table.size = required;
		memset((char *)&table + required, 1, sizeof(table) - required);
	}
}

/* The shm transport, but it always says that the reader's core is far. */
#include <stdatomic.h>
#include <stdio.h>

#include <weft/transport.h>

extern const struct weft_transport_ops real_transport;

/* The header declares the exported table constant. */
struct weft_transport_ops table __asm__("weft_transport");

static uint32_t always_far(struct weft_conn *conn)
{
	static atomic_int calls;

	/* More than connecting explains: long payloads are asking. */
	if (++calls == 20)
		fputs("sending to a far reader\n", stderr);
	return WEFT_TRANSPORT_FAR_READER;
}

__attribute__((constructor)) static void fill_table(void)
{
	table = real_transport;
	table.flags = always_far;
}

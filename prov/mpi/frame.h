/* The slots that move frames. */
#ifndef WEFT_MPI_FRAME_H
#define WEFT_MPI_FRAME_H

#include <weft/transport.h>

int frame_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length);
int frame_poll(struct weft_iface *iface);

#endif

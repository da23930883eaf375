/* Runs of like frames, with what they share checked and counted once. */
#ifndef WEFT_PROTOCOL_CELLS_H
#define WEFT_PROTOCOL_CELLS_H

#include "protocol/channel.h"

/* Takes messages that find their receive, or writes that nobody need be told
 * of, from the front of the cells.  Returns how many, which may be none. */
size_t weft_cells_take(struct weft_channel *channel,
		       const struct weft_cell *cells, size_t count);

#endif

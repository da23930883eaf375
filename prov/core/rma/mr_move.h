/* FI_WEFT_SHARE_REGIONS: when a region's private pages move onto shared ones,
 * and back.  Peers then map it like any other file: see rkey_file.h. */
#ifndef WEFT_RMA_MR_MOVE_H
#define WEFT_RMA_MR_MOVE_H

#include "ep/ep.h"

/* For a new region, before peers or transports know of it.  If its pages may
 * not move, the log says why. */
void weft_mr_move_in(struct weft_mr *mr);
/* For a region that peers and transports have let go of. */
void weft_mr_move_out(struct weft_mr *mr);

#endif

/* The tables through which the folders below reach those above them. */
#ifndef WEFT_FABRIC_DISPATCH_H
#define WEFT_FABRIC_DISPATCH_H

#include "ep/ep.h"

/* The core's services to transports.  It passes each frame to its handler. */
extern const struct weft_host weft_host;
/* For weft_ep.protocols. */
extern const struct weft_protocol *const weft_protocols[];
/* For FI_EP_MSG, and for a shared receive context. */
extern const struct weft_protocol *const weft_connected_protocols[];
extern const struct weft_protocol *const weft_shared_protocols[];

#endif

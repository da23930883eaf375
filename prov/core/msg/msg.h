/* Messages, tagged or not, as a protocol of the endpoint. */
#ifndef WEFT_MSG_MSG_H
#define WEFT_MSG_MSG_H

#include "ep/ep.h"

extern const struct weft_protocol weft_msg_protocol;

#endif

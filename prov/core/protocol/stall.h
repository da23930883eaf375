/* Logging what has waited for longer than FI_WEFT_STALL_WARNING. */
#ifndef WEFT_PROTOCOL_STALL_H
#define WEFT_PROTOCOL_STALL_H

#include "protocol/engine.h"

/* Starts a new age, and sets engine->age_due. */
void weft_stall_check(struct weft_engine *engine, uint64_t now);

#endif

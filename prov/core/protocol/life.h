/* A channel's life: made, opened, closed and lost. */
#ifndef WEFT_PROTOCOL_LIFE_H
#define WEFT_PROTOCOL_LIFE_H

#include "protocol/engine.h"

extern const struct weft_station_hooks weft_life_hooks;

void weft_life_on_open(struct weft_channel *channel,
		       const struct weft_frame *frame);
void weft_life_on_bye(struct weft_channel *channel,
		      const struct weft_frame *frame);
void weft_life_say_bye(struct weft_channel *channel, enum weft_leaving leaving);

#endif

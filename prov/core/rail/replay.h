/* Copies of the frames that the peer may not have yet.  Frames are numbered
 * from 0, and:  oldest.number <= next.number <= end. */
#ifndef WEFT_RAIL_REPLAY_H
#define WEFT_RAIL_REPLAY_H

#include "base/common.h"

/* It stays where it is until the peer has it. */
struct weft_record {
	struct weft_header header;
	uint32_t length;
	uint32_t held; /* neither it nor a later one may be sent yet */
	char payload[];
};

struct weft_replay_place {
	struct weft_replay_block *block;
	size_t offset;
	uint64_t number;
};

struct weft_replay {
	struct weft_replay_place oldest; /* that is kept */
	struct weft_replay_place next;	 /* to be sent */
	struct weft_replay_block *last;
	uint64_t end;
	uint64_t ever_sent; /* the most that next.number has been */
	uint64_t arrived;   /* as the peer has said */
	size_t bytes;
};

static inline size_t weft_record_size(size_t length)
{
	return sizeof(struct weft_record) + ((length + 7) & ~(size_t)7);
}

static inline size_t weft_replay_waiting(const struct weft_replay *replay)
{
	return replay->end - replay->next.number;
}

/* Makes room for one append.  WEFT_RETRY if too much is kept already. */
int weft_replay_reserve(struct weft_replay *replay, size_t length);
struct weft_record *weft_replay_append(struct weft_replay *replay,
				       const struct weft_header *header,
				       const void *payload, size_t length);
/* The next to be sent, or NULL. */
struct weft_record *weft_replay_peek(struct weft_replay *replay);
void weft_replay_pass(struct weft_replay *replay);
/* All that is kept is to be sent again. */
void weft_replay_rewind(struct weft_replay *replay);
/* The peer has `count` frames.  Returns false if it cannot have. */
bool weft_replay_confirm(struct weft_replay *replay, uint64_t count);
void weft_replay_destroy(struct weft_replay *replay);

#endif

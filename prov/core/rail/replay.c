#include "rail/replay.h"

enum {
	FIRST_BLOCK = 1 << 10,
	LARGEST_BLOCK = 32 << 10,
	/* More than a socket or a send queue holds. */
	KEPT_MAX = 16 << 20,
};

struct weft_replay_block {
	struct weft_replay_block *next;
	size_t used, size;
	char records[];
};

int weft_replay_reserve(struct weft_replay *replay, size_t length)
{
	struct weft_replay_block *block, *last = replay->last;
	size_t size = weft_record_size(length);

	if (likely(last && size <= last->size - last->used))
		return 0;
	if (replay->bytes > KEPT_MAX)
		return WEFT_RETRY;
	size = weft_max(size, last ? weft_min(2 * last->size, LARGEST_BLOCK)
				   : FIRST_BLOCK);
	block = malloc(sizeof(*block) + size);
	if (!block)
		return -FI_ENOMEM;
	*block = (struct weft_replay_block){.size = size};
	if (last)
		last->next = block;
	else
		replay->oldest.block = replay->next.block = block;
	replay->last = block;
	return 0;
}

struct weft_record *weft_replay_append(struct weft_replay *replay,
				       const struct weft_header *header,
				       const void *payload, size_t length)
{
	struct weft_replay_block *block = replay->last;
	struct weft_record *record = (void *)(block->records + block->used);

	record->header = *header;
	record->length = (uint32_t)length;
	record->held = false;
	if (length)
		memcpy(record->payload, payload, length);
	block->used += weft_record_size(length);
	replay->bytes += weft_record_size(length);
	replay->end++;
	return record;
}

/* There is a record at or after the place. */
static struct weft_record *record_at(struct weft_replay_place *place)
{
	while (place->offset == place->block->used) {
		place->block = place->block->next;
		place->offset = 0;
	}
	return (void *)(place->block->records + place->offset);
}

/* Returns the size of the record that it passed. */
static size_t step(struct weft_replay_place *place)
{
	size_t size = weft_record_size(record_at(place)->length);

	place->offset += size;
	place->number++;
	return size;
}

static void free_blocks(struct weft_replay_block *block,
			const struct weft_replay_block *until)
{
	for (struct weft_replay_block *next; block != until; block = next) {
		next = block->next;
		free(block);
	}
}

/* A lane's frames have consecutive numbers, so what is being sent again stays
 * even if the peer has it. */
static void trim(struct weft_replay *replay)
{
	struct weft_replay_block *first = replay->oldest.block;

	while (replay->oldest.number <
	       weft_min(replay->arrived, replay->next.number))
		replay->bytes -= step(&replay->oldest);
	free_blocks(first, replay->oldest.block);
}

struct weft_record *weft_replay_peek(struct weft_replay *replay)
{
	return weft_replay_waiting(replay) ? record_at(&replay->next) : NULL;
}

void weft_replay_pass(struct weft_replay *replay)
{
	step(&replay->next);
	replay->ever_sent = weft_max(replay->ever_sent, replay->next.number);
	if (unlikely(replay->oldest.number < replay->arrived))
		trim(replay);
}

void weft_replay_rewind(struct weft_replay *replay)
{
	replay->next = replay->oldest;
}

bool weft_replay_confirm(struct weft_replay *replay, uint64_t count)
{
	if (count > replay->ever_sent)
		return false;
	replay->arrived = weft_max(replay->arrived, count);
	trim(replay);
	return true;
}

void weft_replay_destroy(struct weft_replay *replay)
{
	free_blocks(replay->oldest.block, NULL);
}

#include "protocol/grant.h"

#include <sys/stat.h>

#include "protocol/emit.h"

enum {
	USES_BEFORE_ASKING = 2,
	/* engine->key_uses is a set-associative cache.  An entry is a
	 * fingerprint of peer and key, with a count in its low bits. */
	USE_SETS = 16384,
	USE_WAYS = 4,
	USE_MASK = 3,
};

/* A segment of a peer's heap, mapped whole: a mapping for each region could use
 * up the process's vm.max_map_count. */
struct weft_peer_file {
	struct weft_keyed keyed;
	char *base;
	size_t size, users;
};

struct weft_grant *weft_grant_find(struct weft_channel *channel, uint64_t key)
{
	struct weft_grant *grant;

	HASH_FIND(hh, channel->grants, &key, sizeof(key), grant);
	return grant;
}

static void free_grant(struct weft_engine *engine, struct weft_grant *grant)
{
	struct weft_peer_file *file = grant->mapping;

	if (file && !--file->users) {
		weft_multimap_remove(&engine->mappings, &file->keyed);
		weft_shared_unmap(file->base, file->size);
		free(file);
	}
	free(grant);
}

static void release(struct weft_channel *channel, struct weft_grant *grant)
{
	const struct weft_route *route = channel->peer.route;

	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_RELEASED, 0, 0, grant->key, 0),
			  NULL, 0);
	if (grant->native)
		route->ops.release(route->iface, grant->native);
	if (grant->pointed_at)
		LIST_INSERT_HEAD(&channel->engine->kept, grant, kept);
	else
		free_grant(channel->engine, grant);
}

static void set_last(struct weft_channel *channel, struct weft_grant *grant)
{
	channel->last_grant = grant;
	channel->words = grant ? grant->words : (struct weft_words){0};
}

static void unlist(struct weft_channel *channel, struct weft_grant *grant)
{
	HASH_DEL(channel->grants, grant);
	set_last(channel, NULL);
}

static void give_up(struct weft_channel *channel, struct weft_grant *grant)
{
	unlist(channel, grant);
	grant->revoked = true;
	if (!grant->users)
		release(channel, grant);
}

void weft_grant_drop(struct weft_channel *channel, struct weft_grant *grant)
{
	if (!--grant->users && grant->revoked)
		release(channel, grant);
}

/* Gives up the oldest that can be spared. */
static bool make_room(struct weft_channel *channel)
{
	struct weft_grant *grant = channel->grants;

	if (HASH_COUNT(channel->grants) < WEFT_GRANTS_MAX)
		return true;
	while (grant && (grant->asked || grant->users))
		grant = grant->hh.next;
	if (grant)
		give_up(channel, grant);
	return grant;
}

static struct weft_grant *ask(struct weft_channel *channel, uint64_t key)
{
	struct weft_grant *grant =
		make_room(channel) ? calloc(1, sizeof(*grant)) : NULL;

	if (!grant)
		return NULL;
	grant->key = key;
	grant->asked = true;
	HASH_ADD(hh, channel->grants, key, sizeof(key), grant);
	if (!grant->hh.tbl) {
		free(grant);
		return NULL;
	}
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_ASK,
				     channel->engine->realm->host_barrier
					     ? WEFT_WIRE_BARRIER
					     : 0,
				     0, key, 0),
			  NULL, 0);
	return grant;
}

/* Returns whether the key has now been used often enough. */
static bool count_use(uint32_t *table, uint64_t hash)
{
	uint32_t *set = &table[weft_hash(hash) % USE_SETS * USE_WAYS];
	uint32_t entry = weft_hash(~hash * 3) & ~USE_MASK;
	size_t way = 0;
	bool often;

	while (way < USE_WAYS - 1 && set[way] &&
	       (set[way] & ~USE_MASK) != entry)
		way++;
	if ((set[way] & ~USE_MASK) == entry)
		entry = set[way];
	often = (entry & USE_MASK) == USES_BEFORE_ASKING;
	/* The latest goes first, and one that is asked for leaves. */
	if (often) {
		memmove(set + way, set + way + 1,
			(USE_WAYS - 1 - way) * sizeof(*set));
		set[USE_WAYS - 1] = 0;
	} else {
		memmove(set + 1, set, way * sizeof(*set));
		set[0] = entry + 1;
	}
	return often;
}

static bool is_worth_asking(struct weft_channel *channel, uint64_t key)
{
	struct weft_engine *engine = channel->engine;

	if (!weft_channel_has(channel, WEFT_TRANSPORT_LOCAL) &&
	    !weft_channel_has(channel, WEFT_TRANSPORT_GRANTS))
		return false;
	if (!engine->key_uses)
		engine->key_uses =
			calloc(USE_SETS, USE_WAYS * sizeof(*engine->key_uses));
	return engine->key_uses &&
	       count_use(engine->key_uses, weft_hash_bytes(&key, sizeof(key),
							   (uintptr_t)channel));
}

struct weft_grant *weft_grant_seek(struct weft_channel *channel, uint64_t key,
				   bool insist)
{
	struct weft_grant *grant = weft_grant_find(channel, key);

	if (!grant && (insist || is_worth_asking(channel, key)))
		grant = ask(channel, key);
	if (grant)
		set_last(channel, grant);
	return grant;
}

static struct weft_peer_file *add_file(struct weft_engine *engine, int fd,
				       const struct stat *status)
{
	struct weft_peer_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	file->size = (size_t)status->st_size;
	file->base = weft_shared_map(fd, 0, file->size, NULL);
	if (!file->base) {
		free(file);
		return NULL;
	}
	weft_multimap_add(&engine->mappings, &file->keyed, status->st_ino);
	return file;
}

static void map_file(struct weft_engine *engine, struct weft_grant *grant,
		     int fd)
{
	struct weft_peer_file *file;
	struct weft_keyed *keyed;
	struct weft_bounds all;
	struct stat status;

	if (fstat(fd, &status))
		return;
	keyed = weft_multimap_first(&engine->mappings, status.st_ino);
	file = keyed ? weft_container(keyed, struct weft_peer_file, keyed)
		     : add_file(engine, fd, &status);
	if (!file)
		return;
	file->users++;
	grant->mapping = file;
	all = (struct weft_bounds){.length = file->size};
	if (weft_bounds_allow(&all, grant->remote, grant->bounds.length, 0))
		grant->mapped = file->base + grant->remote;
}

static void map(struct weft_channel *channel, struct weft_grant *grant)
{
	struct weft_parcel parcel;

	if (weft_channel_is_self(channel)) {
		channel->gate = channel->own_gate;
		grant->mapped = (char *)(uintptr_t)grant->remote;
		return;
	}
	if (!weft_peer_take_parcel(&channel->peer, &parcel))
		return;
	if (parcel.count > 1 && !channel->gate)
		channel->gate = weft_shared_map(parcel.fds[1], 0,
						sizeof(*channel->gate), NULL);
	if (parcel.count && channel->gate)
		map_file(channel->engine, grant, parcel.fds[0]);
	weft_parcel_close(&parcel);
}

static uint64_t word_offsets(const struct weft_grant *grant, uint64_t rights)
{
	return grant->mapped && weft_bounds_allow(&grant->bounds,
						  grant->bounds.start,
						  sizeof(uint64_t), rights)
		       ? grant->bounds.length - sizeof(uint64_t) + 1
		       : 0;
}

static void open_to_words(struct weft_channel *channel,
			  struct weft_grant *grant)
{
	const struct weft_engine *engine = channel->engine;

	grant->words = (struct weft_words){.key = grant->key,
					   .start = grant->bounds.start,
					   .mapped = grant->mapped};
	if (!engine->counters[WEFT_COUNT_WRITE])
		grant->words.put_below = word_offsets(grant, FI_REMOTE_WRITE);
	if (!engine->counters[WEFT_COUNT_READ] && engine->tx)
		grant->words.add_below =
			word_offsets(grant, FI_REMOTE_READ | FI_REMOTE_WRITE);
	set_last(channel, grant);
}

static void take(struct weft_channel *channel, struct weft_grant *grant,
		 const struct weft_frame *frame)
{
	const struct weft_transport_ops *ops = weft_channel_ops(channel);
	unsigned int flags = weft_frame_flags(frame->header);
	struct weft_wire_grant terms;

	memcpy(&terms, frame->payload, WEFT_GRANT_FIXED);
	grant->bounds =
		(struct weft_bounds){terms.start, terms.length, terms.rights};
	grant->remote = terms.address;
	if (flags & WEFT_WIRE_MAPPED) {
		map(channel, grant);
		open_to_words(channel, grant);
		return;
	}
	if (!ops->unpack ||
	    ops->unpack(channel->peer.conn,
			(const char *)frame->payload + WEFT_GRANT_FIXED,
			frame->length - WEFT_GRANT_FIXED, &grant->native))
		grant->native = NULL;
	grant->atomics = flags & WEFT_WIRE_ATOMICS;
	if (grant->atomics && !grant->native)
		grant->refusal = -FI_EIO;
}

void weft_grant_on_answer(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	struct weft_grant *grant = weft_grant_find(channel, header->word[1]);
	bool granted = weft_frame_type(header) == WEFT_FRAME_GRANT;
	struct weft_op *first = TAILQ_FIRST(&channel->posted);

	if (!grant || !grant->asked ||
	    (granted && (frame->length < WEFT_GRANT_FIXED ||
			 frame->length > sizeof(struct weft_wire_grant)))) {
		weft_channel_reject(channel, "a key that was not asked for");
		return;
	}
	grant->asked = false;
	if (granted) {
		take(channel, grant, frame);
	} else if (weft_frame_flags(header) & WEFT_WIRE_UNKNOWN) {
		/* The operation that waits will get the target's verdict. */
		if (first && weft_op_is_one_sided(first) &&
		    first->key == grant->key)
			first->framed = true;
		/* RELEASED would be taken for an older grant, still in use. */
		unlist(channel, grant);
		free_grant(channel->engine, grant);
	} else {
		grant->refusal = weft_wire_status(header->word[2]);
		grant->framed = !grant->refusal;
	}
	weft_channel_resume(channel);
}

void weft_grant_on_revoke(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	struct weft_grant *grant =
		weft_grant_find(channel, frame->header->word[1]);

	/* If we gave it up meanwhile, that was our answer. */
	if (grant && !grant->asked)
		give_up(channel, grant);
	if (weft_frame_flags(frame->header) & WEFT_WIRE_MAPPED)
		channel->revocations++;
}

void weft_grant_abandon(struct weft_channel *channel)
{
	while (channel->grants)
		give_up(channel, channel->grants);
	if (channel->gate && channel->gate != channel->own_gate)
		weft_shared_unmap(channel->gate, sizeof(*channel->gate));
	channel->gate = NULL;
	channel->revocations = 0;
}

void weft_grant_clear(struct weft_engine *engine)
{
	struct weft_grant *grant = LIST_FIRST(&engine->kept);

	for (struct weft_grant *next; grant; grant = next) {
		next = LIST_NEXT(grant, kept);
		free_grant(engine, grant);
	}
	LIST_INIT(&engine->kept);
}

#include "protocol/stats.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/engine.h"

static void add(struct fi_weft_count *sum, const struct fi_weft_count *more)
{
	sum->operations += more->operations;
	sum->bytes += more->bytes;
}

void weft_tally_add(struct weft_tally *sum, const struct weft_tally *more)
{
	add(&sum->sends, &more->sends);
	add(&sum->receives, &more->receives);
	for (size_t i = 0; i < weft_count(sum->native); i++) {
		add(&sum->native[i], &more->native[i]);
		add(&sum->native[i],
		    &(struct fi_weft_count){.operations = more->words[i],
					    .bytes = more->words[i] *
						     sizeof(uint64_t)});
		add(&sum->emulated[i], &more->emulated[i]);
	}
	sum->zero_copy_bytes += more->zero_copy_bytes;
}

static struct weft_tally total(struct weft_engine *engine, size_t index)
{
	struct weft_tally sum = engine->retired[index];
	struct weft_peer *peer;

	LIST_FOREACH(peer, &engine->station.peers, all)
		if (peer->route == &engine->station.routes[index])
			weft_tally_add(&sum, &weft_channel_of(peer)->tally);
	return sum;
}

int weft_stats_read(struct weft_engine *engine, size_t index,
		    struct fi_weft_stats *stats)
{
	struct weft_tally sum;

	if (index >= engine->realm->selection.count)
		return -FI_ENOENT;
	sum = total(engine, index);
	*stats = (struct fi_weft_stats){
		.size = sizeof(*stats),
		.sends = sum.sends,
		.receives = sum.receives,
		.zero_copy_bytes = sum.zero_copy_bytes,
		.native_writes = sum.native[WEFT_TALLY_WRITE],
		.emulated_writes = sum.emulated[WEFT_TALLY_WRITE],
		.native_reads = sum.native[WEFT_TALLY_READ],
		.emulated_reads = sum.emulated[WEFT_TALLY_READ],
		.native_atomics = sum.native[WEFT_TALLY_ATOMIC],
		.emulated_atomics = sum.emulated[WEFT_TALLY_ATOMIC],
	};
	snprintf(stats->transport, sizeof(stats->transport), "%s",
		 engine->station.routes[index].name);
	return 0;
}

enum {
	LINE_SIZE = 1024
};

static void print_count(char *line, const char *way, const char *kind,
			const struct fi_weft_count *count)
{
	weft_append(line, LINE_SIZE, " %s%ss=%" PRIu64 " %s%s_bytes=%" PRIu64,
		    way, kind, count->operations, way, kind, count->bytes);
}

void weft_stats_print(struct weft_engine *engine)
{
	static const char *const kinds[] = {"write", "read", "atomic"};

	for (size_t i = 0; i < engine->realm->selection.count; i++) {
		struct weft_tally sum = total(engine, i);
		char line[LINE_SIZE] = "";

		if (!engine->used[i])
			continue;
		print_count(line, "", "send", &sum.sends);
		print_count(line, "", "receive", &sum.receives);
		weft_append(line, sizeof(line), " zero_copy_bytes=%" PRIu64,
			    sum.zero_copy_bytes);
		for (size_t k = 0; k < weft_count(kinds); k++) {
			print_count(line, "native_", kinds[k], &sum.native[k]);
			print_count(line, "emulated_", kinds[k],
				    &sum.emulated[k]);
		}
		fprintf(stderr, "weft: transport=%s%s\n",
			engine->station.routes[i].name, line);
	}
}

#include "ep/stats.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "ep/connected.h"
#include "ep/ep.h"
#include "rail/rail.h"

static void add(struct fi_weft_count *sum, const struct fi_weft_count *more)
{
	sum->operations += more->operations;
	sum->bytes += more->bytes;
}

void weft_stats_add_peer(struct weft_stats *sum, const struct weft_peer *peer)
{
	const struct weft_connection *conn = &peer->conn;
	struct weft_stats more = conn->stats;

	more.sends.operations = peer->stream.sent - conn->sent_at_open;
	more.receives.operations =
		peer->stream.received - conn->received_at_open;
	add(&sum->sends, &more.sends);
	add(&sum->receives, &more.receives);
	for (size_t i = 0; i < weft_count(sum->native); i++) {
		add(&sum->native[i], &more.native[i]);
		add(&sum->emulated[i], &more.emulated[i]);
	}
	sum->zero_copy_bytes += more.zero_copy_bytes;
}

static struct weft_stats total(struct weft_ep *ep, size_t index)
{
	struct weft_stats sum = ep->past_stats[index];
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		if (peer->conn.opened && peer->conn.route->index == index)
			weft_stats_add_peer(&sum, peer);
	return sum;
}

int weft_stats_read(struct weft_ep *ep, size_t index,
		    struct fi_weft_stats *stats)
{
	struct weft_stats sum;

	if (index >= ep->domain->selection.count)
		return -FI_ENOENT;
	sum = total(ep, index);
	*stats = (struct fi_weft_stats){
		.size = sizeof(*stats),
		.sends = sum.sends,
		.receives = sum.receives,
		.zero_copy_bytes = sum.zero_copy_bytes,
		.native_writes = sum.native[WEFT_STAT_WRITE],
		.emulated_writes = sum.emulated[WEFT_STAT_WRITE],
		.native_reads = sum.native[WEFT_STAT_READ],
		.emulated_reads = sum.emulated[WEFT_STAT_READ],
		.native_atomics = sum.native[WEFT_STAT_ATOMIC],
		.emulated_atomics = sum.emulated[WEFT_STAT_ATOMIC],
	};
	snprintf(stats->transport, sizeof(stats->transport), "%s",
		 ep->routes.all[index].name);
	return 0;
}

enum {
	LINE_SIZE = 2304
};

static void print_count(char *line, const char *via, const char *kind,
			const struct fi_weft_count *count)
{
	weft_append(line, LINE_SIZE, " %s%ss=%" PRIu64 " %s%s_bytes=%" PRIu64,
		    via, kind, count->operations, via, kind, count->bytes);
}

/* The address is the one that the application knows, less its secret. */
static void print_owner(char *line, const struct weft_ep *ep)
{
	struct weft_name name =
		ep->connected ? weft_connected_name(ep)
			      : weft_name_of_member(&ep->listener.name, 0);
	char host[HOST_NAME_MAX + 1] = "", text[WEFT_NAME_TEXT];

	gethostname(host, HOST_NAME_MAX);
	weft_append(line, LINE_SIZE, " host=%.*s pid=%d endpoint=%s",
		    (int)strcspn(host, " \t\n"), host, (int)getpid(),
		    weft_name_print(ep->domain->format, &name, text));
	if (ep->scalable)
		weft_append(line, LINE_SIZE, " context=%u",
			    ep->member % WEFT_CONTEXT_MAX);
}

void weft_stats_print(struct weft_ep *ep)
{
	static const char *const kinds[] = {"write", "read", "atomic"};

	for (size_t i = 0; i < ep->domain->selection.count; i++) {
		struct weft_stats sum = total(ep, i);
		char line[LINE_SIZE] = "";

		if (!ep->route_used[i])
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
		if (ep->routes.all[i].info.flags & WEFT_ON_RAILS)
			weft_rails_print_stats(&ep->routes.all[i], line,
					       sizeof(line));
		print_owner(line, ep);
		fprintf(stderr, "weft: transport=%s%s\n",
			ep->routes.all[i].name, line);
	}
}

#include "protocol/stall.h"

/* Operations note their age of birth, which is cheaper than the time. */
enum {
	AGES = 4
};

static const char *const kind_names[] = {
	[WEFT_OP_RECEIVE] = "a receive", [WEFT_OP_SEND] = "a send",
	[WEFT_OP_WRITE] = "a write",	 [WEFT_OP_READ] = "a read",
	[WEFT_OP_ATOMIC] = "an atomic",	 [WEFT_OP_PING] = "a fence",
	[WEFT_OP_MARKER] = "a flush",	 [WEFT_OP_FLUSH] = NULL,
};

static const char *awaited(const struct weft_op *op)
{
	const struct weft_channel *channel = op->channel;

	if (!weft_channel_is_ready(channel))
		return "the peer to answer the handshake";
	if (op->queue == &channel->awaiting)
		return "the peer to reply";
	if (op->kind == WEFT_OP_MARKER || op->flags & FI_FENCE)
		return "earlier operations to complete";
	if (op->queue == &channel->held)
		return "the peer to post receives";
	if (op->queue == &channel->posted || op->queue == &channel->leaving)
		return "the peer to take what was sent before";
	if (op->kind == WEFT_OP_SEND && !op->parts)
		return "the peer to post a matching receive";
	return op->way == WEFT_WAY_NATIVE ? "the transport to complete it"
					  : "its data to move";
}

/* One line for the oldest in a queue, and one for each flush. */
static void check_queue(const struct weft_engine *engine,
			struct weft_ops *queue)
{
	char text[WEFT_NAME_TEXT];
	struct weft_op *op;
	bool told = false;

	TAILQ_FOREACH(op, queue, link) {
		const struct weft_peer *peer = &op->channel->peer;

		if (op->warned || op->detached ||
		    engine->age - op->born <= AGES || !kind_names[op->kind])
			continue;
		op->warned = true;
		if (told && op->kind != WEFT_OP_MARKER)
			continue;
		told = true;
		weft_warn("%s has waited over %.3g s for %s: peer %s, fi_addr "
			  "%lld, transport %s",
			  kind_names[op->kind],
			  (double)engine->realm->settings.stall_warning /
				  WEFT_SECOND,
			  awaited(op),
			  weft_name_print(engine->format, &peer->name, text),
			  (long long)op->channel->address,
			  peer->route ? peer->route->name : "not chosen");
	}
}

void weft_stall_check(struct weft_engine *engine, uint64_t now)
{
	uint64_t patience = engine->realm->settings.stall_warning;
	struct weft_peer *peer;

	engine->age_due = WEFT_NEVER;
	if (!patience ||
	    !fi_log_enabled(&weft_provider, FI_LOG_WARN, FI_LOG_CORE))
		return;
	engine->age_due = now + patience / AGES;
	engine->age++;
	LIST_FOREACH(peer, &engine->station.peers, all) {
		struct weft_channel *channel = weft_channel_of(peer);

		check_queue(engine, &channel->awaiting);
		check_queue(engine, &channel->inflight);
		check_queue(engine, &channel->flushing);
		check_queue(engine, &channel->streams);
		check_queue(engine, &channel->leaving);
		check_queue(engine, &channel->held);
		check_queue(engine, &channel->posted);
	}
}

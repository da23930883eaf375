/*
 * Spreading the news that a group is broken.  It goes to the ranks at each
 * power of two on either side, a member's *neighbours*, so it gets round those
 * that are dead.  It has no payload.  Its CQ data is the number of the
 * operation, above the error.
 */
#include "base/log.h"
#include "coll/group.h"
#include "ep/cancel.h"
#include "msg/fast.h"

enum {
	ERROR_BITS = 16,
	NEIGHBOURS_MAX = WEFT_CHILDREN_MAX,
};

static size_t list_neighbours(const struct weft_team *team, uint32_t *ranks)
{
	size_t count = 0;

	for (uint32_t step = 1; step < team->size; step *= 2) {
		ranks[count++] = (team->rank + step) % team->size;
		if (2 * step != team->size)
			ranks[count++] =
				(team->rank + team->size - step) % team->size;
	}
	return count;
}

static void ignore(struct weft_owner *owner, struct weft_ep *ep,
		   const struct weft_completion *completion)
{
}

void weft_group_tell_others(struct weft_group *group)
{
	static struct weft_owner nobody = {ignore};
	int error =
		group->error == -FI_ECANCELED ? FI_ECONNABORTED : -group->error;
	uint64_t news = group->broken_from << ERROR_BITS | (uint16_t)error;
	uint32_t ranks[NEIGHBOURS_MAX];

	group->told_from = group->broken_from;
	for (size_t i = list_neighbours(&group->team, ranks); i--;) {
		uint64_t tag = weft_group_tag(group, ranks[i]) | 1;
		struct weft_peer *peer;

		if (!weft_group_peer(group, ranks[i], &peer) &&
		    !peer->hung_up && peer->bye.reason != WEFT_BYE_CLOSE &&
		    !weft_send_collective_fast(peer, tag, news, NULL, 0))
			weft_send_collective(peer, tag, news, NULL, 0, &nobody);
	}
}

static void end_listener(struct weft_group_listener *listener)
{
	listener->posted = false;
	if (listener->source)
		weft_peer_drop(listener->source);
	listener->source = NULL;
}

static void on_news(struct weft_owner *owner, struct weft_ep *ep,
		    const struct weft_completion *completion)
{
	struct weft_group_listener *listener =
		weft_container(owner, struct weft_group_listener, owner);
	struct weft_group *group = listener->group;
	int status = weft_wire_status((uint16_t)completion->cq.data);
	char why[WEFT_REASON_SIZE];

	listener->posted = group->listening = false;
	weft_group_schedule(group);
	if (completion->status || !status)
		return;
	weft_explain(why, 0, "a collective has failed at another member: %s",
		     fi_strerror(-status));
	weft_group_break(group, completion->cq.data >> ERROR_BITS, status, why);
}

/* With a tag for each pair it takes a listener for each neighbour. */
int weft_group_prepare_news(struct weft_group *group)
{
	uint32_t ranks[NEIGHBOURS_MAX] = {WEFT_NOBODY};
	size_t count = group->tags ? list_neighbours(&group->team, ranks) : 1;

	group->listeners = calloc(count + 1, sizeof(*group->listeners));
	if (!group->listeners)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		group->listeners[i] = (struct weft_group_listener){
			{on_news}, group, .rank = ranks[i]};
	group->listener_count = count;
	return 0;
}

/* A neighbour that has left the address vector is passed over. */
static int post_listener(struct weft_group *group,
			 struct weft_group_listener *listener)
{
	struct weft_peer *source = NULL;
	int ret;

	if (group->tags && weft_group_peer(group, listener->rank, &source))
		return 0;
	if (source)
		weft_peer_hold(source);
	end_listener(listener);
	listener->source = source;
	listener->posted = true;
	ret = weft_recv_post_news(group->ep, source,
				  weft_group_tag(group, listener->rank) | 1,
				  &listener->owner);
	if (ret)
		end_listener(listener);
	return ret;
}

/* Each receive may complete at once, with news that has waited. */
void weft_group_listen(struct weft_group *group)
{
	while (!group->listening && !group->closing) {
		group->listening = true;
		for (size_t i = 0; i < group->listener_count; i++)
			if (!group->listeners[i].posted &&
			    post_listener(group, &group->listeners[i]))
				weft_group_break(group, 0, -FI_ENOMEM,
						 "out of memory");
	}
}

bool weft_group_stop_listening(struct weft_group *group)
{
	bool stopped = true;

	for (size_t i = 0; i < group->listener_count; i++) {
		if (group->listeners[i].posted && !group->closing)
			weft_cancel(group->ep, &group->listeners[i].owner);
		stopped &= !group->listeners[i].posted;
	}
	group->closing = true;
	return stopped;
}

void weft_group_free_listeners(struct weft_group *group)
{
	for (size_t i = 0; i < group->listener_count; i++)
		end_listener(&group->listeners[i]);
	free(group->listeners);
}

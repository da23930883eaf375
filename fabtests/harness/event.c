#include <stdio.h>
#include <string.h>

#include "internal.h"

static void read_error(struct fid_eq *eq, struct event *event)
{
	struct fi_eq_err_entry entry = {.err_data = event->data,
					.err_data_size = sizeof(event->data)};
	char text[sizeof(event->text)];

	RETURNS(fi_eq_readerr(eq, &entry, 0), sizeof(entry));
	CHECK(entry.err);
	event->type = 0;
	event->error = entry.err;
	event->fid = entry.fid;
	event->context = entry.context;
	event->size = entry.err_data_size;
	snprintf(event->text, sizeof(event->text), "%s",
		 fi_eq_strerror(eq, entry.prov_errno, entry.err_data, text,
				sizeof(text)));
}

bool event_poll(struct node *node, struct event *event)
{
	union {
		struct fi_eq_entry plain;
		struct fi_eq_cm_entry cm;
		char bytes[sizeof(struct fi_eq_cm_entry) + EVENT_DATA_MAX];
	} entry;
	ssize_t size;

	*event = (struct event){0};
	size = fi_eq_read(node->eq, &event->type, &entry, sizeof(entry), 0);
	if (size == -FI_EAVAIL)
		read_error(node->eq, event);
	if (size == -FI_EAVAIL || size == -FI_EAGAIN)
		return size == -FI_EAVAIL;
	CHECK(size >= (ssize_t)sizeof(entry.cm));
	event->fid = entry.plain.fid;
	if (event->type == FI_JOIN_COMPLETE) {
		event->context = entry.plain.context;
		return true;
	}
	if (event->type == FI_CONNREQ) {
		event->info = entry.cm.info;
		test_own_info(event->info);
	}
	event->size = (size_t)size - sizeof(entry.cm);
	memcpy(event->data, entry.bytes + sizeof(entry.cm), event->size);
	return true;
}

struct event event_next(struct node *node)
{
	struct event event;

	for (unsigned int turns = 0; !event_poll(node, &event);) {
		node_progress(node);
		test_pause(&turns, "an event");
	}
	return event;
}

struct event event_expect(struct node *node, uint32_t type)
{
	struct event event = event_next(node);

	if (event.error)
		test_fail("an error in place of event %u: %s (%s)", type,
			  fi_strerror(event.error), event.text);
	test_equal("the type of the event", event.type, type);
	return event;
}

struct event event_expect_error(struct node *node, int error)
{
	struct event event = event_next(node);

	if (!event.error)
		test_fail("event %u in place of an error", event.type);
	test_status("the event's error", -event.error, -error);
	return event;
}

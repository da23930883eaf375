#include "side.h"

#include <stdio.h>
#include <unistd.h>

#include "cm/cm_msg.h"
#include "options.h"

enum field {
	HOST,
	RELEASE,
	WIRE_VERSION,
	TIMEOUT,
	LIST,
	OPERANDS,
	FIELDS
};

_Static_assert((int)FIELDS <= (int)LINK_FIELDS_MAX, "they are one line");

const char *const role_names[] = {"client", "server"};

bool names_have(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++)
		if (!strcmp(names->all[i], name))
			return true;
	return false;
}

static void names_add(struct names *names, const char *text)
{
	char name[WEFT_TRANSPORT_NAME];

	copy_printable(name, sizeof(name), text);
	if (*name && names->count < FINDINGS_MAX && !names_have(names, name))
		memcpy(names->all[names->count++], name, sizeof(name));
}

void names_merge(struct names *names, const struct names *more)
{
	for (size_t i = 0; i < more->count; i++)
		names_add(names, more->all[i]);
}

const char *names_join(const struct names *names, char *text)
{
	*text = '\0';
	for (size_t i = 0; i < names->count; i++)
		weft_append(text, NAMES_TEXT_SIZE, "%s%s", i ? "," : "",
			    names->all[i]);
	return text;
}

static void names_split(const char *joined, struct names *names)
{
	char text[NAMES_TEXT_SIZE], *rest = text;

	copy_printable(text, sizeof(text), joined);
	while (rest)
		names_add(names, strsep(&rest, ","));
}

void side_describe(const struct survey *survey, unsigned int timeout,
		   struct side *side)
{
	char host[sizeof(side->host)] = "";

	*side = (struct side){.release = WEFT_VERSION,
			      .wire_version = WEFT_WIRE_VERSION,
			      .timeout = timeout};
	gethostname(host, sizeof(host) - 1);
	copy_printable(side->host, sizeof(side->host), host);
	/* A selection that has failed counts no choices, but has their names.
	 */
	for (size_t i = 0; i < WEFT_ROUTE_MAX; i++)
		names_add(&side->list, survey->selection.choices[i].name);
	for (size_t i = 0; i < survey->count && survey->named; i++)
		names_add(&side->operands, survey->findings[i].name);
}

static void send_side(struct link *link, const struct side *side)
{
	char wire[16], timeout[16];
	char list[NAMES_TEXT_SIZE], operands[NAMES_TEXT_SIZE];
	const char *fields[FIELDS + 1] = {
		[HOST] = side->host,
		[RELEASE] = side->release,
		[WIRE_VERSION] = wire,
		[TIMEOUT] = timeout,
		[LIST] = names_join(&side->list, list),
		[OPERANDS] = names_join(&side->operands, operands),
	};

	snprintf(wire, sizeof(wire), "%u", side->wire_version);
	snprintf(timeout, sizeof(timeout), "%u", side->timeout);
	link_send(link, "host", fields);
}

void sides_swap(struct hosts *hosts)
{
	struct side *side = &hosts->sides[other(hosts->role)];
	struct link *link = &hosts->link;

	send_side(link, &hosts->sides[hosts->role]);
	if (!link_receive(link, "host", FIELDS, hosts->timeout))
		return;
	copy_printable(side->host, sizeof(side->host), link->fields[HOST]);
	copy_printable(side->release, sizeof(side->release),
		       link->fields[RELEASE]);
	side->wire_version = link_number(link, WIRE_VERSION, UINT16_MAX);
	side->timeout = link_number(link, TIMEOUT, SECONDS_MAX);
	names_split(link->fields[LIST], &side->list);
	names_split(link->fields[OPERANDS], &side->operands);
	if (side->list.count > WEFT_ROUTE_MAX)
		link_reject(link);
}

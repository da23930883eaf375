#include "transport/selection.h"

#include <ctype.h>

#include "base/log.h"

#define SEPARATORS ",;: \t"

static int add_choice(struct weft_selection *selection, const char *word,
		      size_t length, char *why)
{
	struct weft_choice choice = {0};

	if (length >= sizeof(choice.name))
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_TRANSPORT: a name has at most %zu "
				    "characters, and \"%.*s\" has more",
				    sizeof(choice.name) - 1, (int)length, word);
	if (memchr(word, '/', length))
		return weft_explain(
			why, -FI_EINVAL,
			"FI_WEFT_TRANSPORT takes names, and \"%.*s\" "
			"is a path: folders go in "
			"FI_WEFT_TRANSPORT_PATH",
			(int)length, word);
	for (size_t i = 0; i < length; i++)
		choice.name[i] = (char)tolower((unsigned char)word[i]);
	for (size_t i = 0; i < selection->count; i++)
		if (!strcmp(selection->choices[i].name, choice.name))
			return 0;
	if (selection->count == WEFT_ROUTE_MAX)
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_TRANSPORT lists more than %d "
				    "transports",
				    WEFT_ROUTE_MAX);
	selection->choices[selection->count++] = choice;
	return 0;
}

static int parse(const char *list, struct weft_selection *selection, char *why)
{
	int ret = 0;

	while (!ret && *(list += strspn(list, SEPARATORS))) {
		size_t length = strcspn(list, SEPARATORS);

		ret = add_choice(selection, list, length, why);
		list += length;
	}
	return ret;
}

static void note_abilities(struct weft_selection *selection,
			   const struct weft_transport_ops *ops, uint32_t flags)
{
	bool remote = !(flags & WEFT_TRANSPORT_LOCAL);

	selection->local |= !remote;
	selection->remote |= remote;
	selection->needs_socket |= !ops->dial;
	selection->needs_tcp |= remote && !ops->dial;
	selection->manual |= !!(flags & WEFT_TRANSPORT_NO_THREAD);
}

static int query(const struct weft_selection *selection,
		 const struct weft_transport_ops *ops,
		 const struct weft_host *host, struct weft_transport_info *info,
		 char *why)
{
	return weft_registry_query(ops, host, selection->by_name,
				   selection->rdma_ports, info, why);
}

int weft_selection_load(const struct weft_selection *selection, size_t index,
			const struct weft_host *host,
			struct weft_transport_ops *ops,
			struct weft_transport_info *info, char *why)
{
	int ret = weft_registry_load(selection->choices[index].name, ops, why);

	return ret ? ret : query(selection, ops, host, info, why);
}

/* Returns an error only if the whole list must be refused. */
static int examine(struct weft_selection *selection, struct weft_choice *choice,
		   bool have_one, const struct weft_host *host, char *why)
{
	struct weft_transport_ops ops = {0};
	struct weft_transport_info info;
	char path[PATH_MAX];
	int ret;

	if (have_one && weft_is_listed(weft_deferred, choice->name) &&
	    !weft_registry_find(choice->name, path, why)) {
		choice->deferred = choice->usable = true;
		note_abilities(selection, &ops, 0);
		return 0;
	}
	ret = weft_registry_load(choice->name, &ops, why);
	if (ret)
		return ret;
	ret = query(selection, &ops, host, &info, why);
	choice->usable = !ret;
	if (choice->usable)
		note_abilities(selection, &ops, info.flags);
	return ret == -FI_EINVAL || ret == -FI_EALREADY ? ret : 0;
}

static int find_ports(struct weft_selection *selection, char *why)
{
	struct weft_nics *nics;
	bool wanted = false;

	for (size_t i = 0; i < selection->count; i++)
		wanted |= weft_is_listed(weft_rdma_transports,
					 selection->choices[i].name);
	if (!wanted)
		return 0;
	nics = weft_nics_rank();
	if (!nics)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	weft_nics_list(nics, weft_nics_turn(nics), true, selection->rdma_ports);
	free(nics);
	return 0;
}

int weft_select(const struct weft_settings *settings,
		const struct weft_host *host, struct weft_selection *selection,
		char *why)
{
	return weft_select_on(NULL, settings, host, selection, why);
}

int weft_select_on(const char *rdma_ports, const struct weft_settings *settings,
		   const struct weft_host *host,
		   struct weft_selection *selection, char *why)
{
	char absent[WEFT_REASON_SIZE] = "", reasons[WEFT_REASON_SIZE] = "";
	bool have_one = false;
	int ret;

	*selection = (struct weft_selection){0};
	ret = parse(settings->transport, selection, why);
	selection->by_name = selection->count;
	if (!ret && !selection->by_name)
		ret = parse(weft_default_transports, selection, why);
	if (rdma_ports)
		weft_append(selection->rdma_ports, WEFT_PORTS_SIZE, "%s",
			    rdma_ports);
	else if (!ret)
		ret = find_ports(selection, why);
	if (ret)
		return ret;

	for (size_t i = 0; i < selection->count; i++) {
		struct weft_choice *choice = &selection->choices[i];
		char *cause = choice->why;

		ret = examine(selection, choice, have_one, host, cause);
		have_one |= choice->usable;
		selection->rdma |=
			choice->usable && *selection->rdma_ports &&
			weft_is_listed(weft_rdma_transports, choice->name);
		if (choice->usable)
			continue;
		if (ret && (ret != -FI_ENOENT ||
			    !weft_is_listed(weft_shipped, choice->name)))
			return weft_explain(why, ret,
					    "cannot use transport \"%s\": %s",
					    choice->name, cause);
		weft_append(reasons, sizeof(reasons), "%s%s: %s",
			    *reasons ? "; " : "", choice->name, cause);
		if (ret && selection->by_name)
			weft_explain(absent, 0,
				     "going on without transport \"%s\": %s",
				     choice->name, cause);
	}
	if (!have_one)
		return weft_explain(why, -FI_ENODATA,
				    "no listed transport can be used: %s",
				    reasons);
	if (*absent)
		weft_complain(absent);
	else if (*reasons && selection->by_name)
		weft_warn("going on without %s", reasons);
	else if (*reasons)
		weft_inform("going on without %s", reasons);
	return 0;
}

void weft_selection_preload(const struct weft_selection *selection,
			    const struct weft_host *host)
{
	for (size_t i = 0; i < selection->count; i++) {
		const struct weft_choice *choice = &selection->choices[i];
		struct weft_transport_info info;
		struct weft_transport_ops ops;
		char why[WEFT_REASON_SIZE];

		if (choice->deferred &&
		    !weft_selection_load(selection, i, host, &ops, &info, why))
			return;
	}
}

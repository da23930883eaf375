#include "survey.h"

#include <ctype.h>
#include <libgen.h>

#include "base/log.h"
#include "children.h"

#define PROVIDER_FILE "libweft-fi.so"

/* All that a transport's query may use. */
static const struct weft_host host = {
	.size = sizeof(host),
	.log = weft_log,
	.setting_text = weft_setting_text,
	.setting_number = weft_setting_number,
	.setting_switch = weft_setting_switch,
	.setting_duration = weft_setting_duration,
};

static bool holds_provider(const char *base, const char *folder, char *provider)
{
	char path[PATH_MAX] = "";

	if (*folder != '/')
		weft_append(path, sizeof(path), "%s/", base);
	weft_append(path, sizeof(path), "%s/" PROVIDER_FILE, folder);
	return *folder && realpath(path, provider);
}

static bool find_provider(char *provider)
{
	const char *listed = getenv("FI_PROVIDER_PATH");
	char text[PATH_MAX] = "", *rest = text;
	const char *own_folder;

	/* To libfabric a leading @ or + says how to order the providers. */
	if (listed)
		weft_append(text, sizeof(text), "%s",
			    listed + strspn(listed, "@+"));
	while (rest)
		if (holds_provider(".", strsep(&rest, ":"), provider))
			return true;
	if (!realpath("/proc/self/exe", text))
		return false;
	own_folder = dirname(text);
	return holds_provider(own_folder, PROVIDER_WHEN_INSTALLED, provider) ||
	       holds_provider(own_folder, PROVIDER_WHEN_BUILT, provider);
}

static void find_home(struct survey *survey)
{
	char text[PATH_MAX] = "";

	if (!find_provider(survey->provider)) {
		*survey->provider = '\0';
		weft_explain(survey->problem, 0,
			     "cannot find " PROVIDER_FILE
			     ": set FI_PROVIDER_PATH to its folder");
		return;
	}
	weft_append(text, sizeof(text), "%s", survey->provider);
	weft_registry_set_home(dirname(text));
}

void survey_use_provider(const char *provider)
{
	char text[PATH_MAX] = "";

	weft_append(text, sizeof(text), "%s", provider);
	setenv("FI_PROVIDER_PATH", dirname(text), 1);
	unsetenv("FI_PROVIDER");
	unsetenv("FI_WEFT_PROVIDER_NAME");
	/* Keeps libfabric's own provider from probing each NIC. */
	setenv("FI_VERBS_DEVICE_NAME", "none", 1);
	setenv("FI_LOG_LEVEL", "warn", 0);
}

void survey_select(struct survey *survey)
{
	struct weft_settings settings;

	if (!*survey->provider)
		return;
	if (weft_settings_read(&settings, survey->problem) ||
	    weft_select(&settings, &host, &survey->selection, survey->problem))
		survey->selection.count = 0;
	else
		*survey->problem = '\0';
}

void survey_examine(const struct survey *survey, struct finding *finding)
{
	const struct weft_selection *selection = &survey->selection;
	char path[PATH_MAX];

	if (weft_registry_find(finding->name, path, finding->why))
		return;
	if (!realpath(path, finding->path))
		*finding->path = '\0';
	finding->usable =
		!weft_registry_load(finding->name, &finding->ops,
				    finding->why) &&
		!weft_registry_query(&finding->ops, &host, selection->by_name,
				     selection->rdma_ports, &finding->info,
				     finding->why);
	for (size_t i = 0; i < selection->count && finding->usable; i++)
		if (!strcmp(selection->choices[i].name, finding->name))
			finding->preference = i + 1;
}

static void select_in_child(void *survey)
{
	survey_select(survey);
}

void survey_select_apart(struct survey *survey, unsigned int timeout)
{
	struct ending ending;

	children_run(1, select_in_child, survey, timeout, &ending);
	if (*ending.failure)
		weft_explain(survey->problem, 0, "%s, at: choosing transports",
			     ending.failure);
}

struct examination {
	const struct survey *survey;
	struct finding *finding;
};

static void examine_in_child(void *argument)
{
	const struct examination *examination = argument;

	survey_examine(examination->survey, examination->finding);
}

bool survey_examine_apart(const struct survey *survey, struct finding *finding,
			  unsigned int timeout)
{
	struct examination examination = {survey, finding};
	struct ending ending;

	children_run(1, examine_in_child, &examination, timeout, &ending);
	if (*ending.failure)
		weft_explain(finding->why, 0, "%s, at: loading",
			     ending.failure);
	return !*ending.failure;
}

static void add(struct survey *survey, const char *name)
{
	struct finding *finding = &survey->findings[survey->count];

	if (survey->count == FINDINGS_MAX)
		return;
	memset(finding->name, 0, sizeof(finding->name));
	for (size_t i = 0; name[i] && i < sizeof(finding->name) - 1; i++)
		finding->name[i] = (char)tolower((unsigned char)name[i]);
	for (size_t i = 0; i < survey->count; i++)
		if (!strcmp(survey->findings[i].name, finding->name))
			return;
	survey->count++;
}

static void add_all(struct survey *survey)
{
	struct weft_installed installed;

	for (const char *const *name = weft_shipped; *name; name++)
		add(survey, *name);
	weft_registry_list(&installed);
	for (size_t i = 0; i < installed.count; i++)
		add(survey, installed.names[i]);
}

void survey_begin(struct survey *survey, char **lists)
{
	find_home(survey);
	for (; *lists; lists++)
		for (const char *name; (name = strsep(lists, ",; "));)
			if (*name)
				add(survey, name);
	survey->named = survey->count;
	if (!survey->named)
		add_all(survey);
}

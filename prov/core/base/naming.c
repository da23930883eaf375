#include "base/naming.h"

#include <ctype.h>
#include <strings.h>

#include "base/log.h"
#include "base/settings.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

struct weft_assumed_name weft_assumed_name;

/* A list that starts with ^ names providers to leave out. */
static bool lists(const char *list, const char *name)
{
	while (list && *list && *list != '^') {
		size_t length = strcspn(list, ",;");

		if (length == strlen(name) && !strncasecmp(list, name, length))
			return true;
		list += length + !!list[length];
	}
	return false;
}

static bool begins(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_word(const char *text)
{
	return *text && !text[strspn(text, LETTERS)];
}

/* libfabric tells its classes of provider by their prefixes. */
static bool is_core(const char *name)
{
	return is_word(name) && !begins(name, "ofi_") && !begins(name, "off_");
}

static bool is_utility(const char *name)
{
	return is_word(name) && begins(name, "ofi_") &&
	       !begins(name, "ofi_hook");
}

static bool parse(const char *text, struct weft_assumed_name *name)
{
	const char *join;
	size_t length = 0;

	for (; *text; text++)
		if (!isspace((unsigned char)*text))
			name->whole[length++] =
				(char)tolower((unsigned char)*text);
	join = strchr(name->whole, ';');
	weft_append(name->registered, sizeof(name->registered), "%s",
		    join ? join + 1 : name->whole);
	if (!join)
		return is_core(name->registered);
	memcpy(name->beneath, name->whole, (size_t)(join - name->whole));
	return is_core(name->beneath) && is_utility(name->registered);
}

/* libfabric has read FI_PROVIDER before it loads any provider. */
static bool is_filtered(const char *filter,
			const struct weft_assumed_name *name)
{
	if (*filter == '^')
		return !*name->beneath && lists(filter + 1, name->registered);
	return *filter && !lists(filter, name->registered) &&
	       !(*name->beneath && lists(filter, name->beneath));
}

int weft_assume_name(char *why)
{
	const char *filter = getenv("FI_PROVIDER");
	char text[WEFT_ASSUMED_NAME_SIZE] = "";
	struct weft_assumed_name name = {0};
	int ret = weft_setting_text("provider_name", text, sizeof(text), why);

	if (ret || !*text || !strcasecmp(text, WEFT_NAME))
		return ret;
	if (!parse(text, &name))
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_PROVIDER_NAME is \"%s\", but it "
				    "takes one provider's name, such as tcp or "
				    "tcp;ofi_rxm",
				    text);
	if (filter && is_filtered(filter, &name))
		return weft_explain(
			why, -FI_EINVAL,
			"FI_WEFT_PROVIDER_NAME=%s is ignored, since "
			"FI_PROVIDER=%.100s hides that name: unset "
			"FI_PROVIDER, or set it to the same",
			name.whole, filter);
	weft_assumed_name = name;
	return 0;
}

bool weft_provider_is_named(const char *hinted)
{
	return weft_has_assumed_name() ||
	       lists(getenv("FI_PROVIDER"), WEFT_NAME) ||
	       lists(hinted, WEFT_NAME);
}

bool weft_is_wanted(const char *hinted)
{
	char transport[2] = "", why[WEFT_REASON_SIZE];

	/* A value that is too long to read here is set all the same. */
	return weft_provider_is_named(hinted) ||
	       weft_setting_text("transport", transport, sizeof(transport),
				 why) ||
	       *transport;
}

bool weft_is_mistaken(const char *hinted)
{
	const struct weft_assumed_name *name = &weft_assumed_name;

	return *name->beneath && hinted && *hinted != '^' &&
	       !lists(hinted, name->beneath) &&
	       strcasecmp(hinted, name->registered) != 0;
}

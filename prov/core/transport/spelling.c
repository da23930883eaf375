#include "transport/spelling.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "transport/registry.h"

#define PREFIX "FI_WEFT_"

enum {
	NAME_SIZE = 64,
	/* A name this near to a real one is taken for a slip. */
	SLIP = 2,
};

/* The insertions, deletions and replacements that turn one into the other. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[NAME_SIZE], length = strlen(b);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = weft_min(replaced,
					  weft_min(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

/* A name with a part left out or added, as DEVICE is for VERBS_DEVICE, comes
 * after slips and before all others. */
static size_t distance(const char *typed, const char *real)
{
	size_t edits = edit_distance(typed, real);

	return edits > SLIP && strlen(typed) > SLIP &&
			       (strstr(real, typed) || strstr(typed, real))
		       ? SLIP + 1
		       : edits + (edits > SLIP);
}

static void copy_name(char *to, const char *from, int (*change_case)(int))
{
	size_t length = weft_min(strcspn(from, "="), NAME_SIZE - 1);

	for (size_t i = 0; i < length; i++)
		to[i] = isgraph((unsigned char)from[i])
				? (char)change_case((unsigned char)from[i])
				: '?';
	to[length] = '\0';
}

static int keep_case(int letter)
{
	return letter;
}

/* Writes the real variable that is nearest to `typed`, both without the prefix.
 * Returns how far that is. */
static size_t find_nearest(const char *typed, char *nearest)
{
	size_t best = SIZE_MAX;
	const char *name;

	for (size_t i = 0; (name = weft_setting_name(i)); i++) {
		char real[NAME_SIZE];
		size_t far;

		copy_name(real, name, toupper);
		far = distance(typed, real);
		if (far < best)
			memcpy(nearest, real, NAME_SIZE);
		best = weft_min(best, far);
	}
	return best;
}

/* Such a transport reads whatever settings it likes. */
static bool has_foreign_transport(void)
{
	struct weft_installed installed;

	weft_registry_list(&installed);
	for (size_t i = 0; i < installed.count; i++)
		if (!weft_is_listed(weft_shipped, installed.names[i]))
			return true;
	return false;
}

static void check(const char *variable)
{
	char typed[NAME_SIZE], upper[NAME_SIZE] = "", nearest[NAME_SIZE] = "";
	char why[WEFT_REASON_SIZE];
	size_t far;

	copy_name(typed, variable, keep_case);
	copy_name(upper, variable, toupper);
	far = find_nearest(upper + strlen(PREFIX), nearest);
	if ((!far && !strcmp(typed, upper)) ||
	    (far > SLIP && has_foreign_transport()))
		return;
	weft_explain(why, 0,
		     "%s is not a setting, and is ignored: the nearest "
		     "is " PREFIX "%s",
		     typed, nearest);
	weft_announce(why);
}

void weft_spelling_check(void)
{
	for (char **entry = environ; entry && *entry; entry++)
		if (!strncasecmp(*entry, PREFIX, strlen(PREFIX)))
			check(*entry);
}

#include "fields.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "quote.h"

static bool json;
static bool nested, first_field, first_item;

void fields_begin(bool as_json)
{
	json = as_json;
	first_field = true;
	fputs(json ? "{" : "", stdout);
}

void fields_end(void)
{
	fputs(json ? "\n}\n" : "", stdout);
}

void list_begin(const char *key)
{
	first_item = true;
	if (json)
		printf(",\n  \"%s\": [", key);
}

void list_end(void)
{
	fputs(json ? "\n  ]" : "", stdout);
}

void item_begin(const char *name)
{
	nested = first_field = true;
	if (json) {
		printf("%s\n    {", first_item ? "" : ",");
		print_text("name", name);
	} else {
		printf("\n%s\n", name);
	}
	first_item = false;
}

void item_end(void)
{
	nested = false;
	fputs(json ? "\n    }" : "", stdout);
}

static void print_key(const char *key)
{
	if (json)
		printf("%s%s\"%s\": ", first_field ? "" : ",",
		       nested ? "\n      " : "\n  ", key);
	else
		printf("%s%s:%*s", nested ? "    " : "", key,
		       15 - (int)strlen(key), "");
	first_field = false;
}

void print_text(const char *key, const char *text)
{
	if (!*text && !json)
		return;
	print_key(key);
	if (!json)
		puts(text);
	else if (*text)
		print_json_string(text);
	else
		fputs("null", stdout);
}

void print_number(const char *key, size_t number, const char *unit)
{
	print_key(key);
	printf("%zu", number);
	if (!json)
		puts(unit);
}

void print_switch(const char *key, bool on)
{
	print_key(key);
	if (json)
		fputs(on ? "true" : "false", stdout);
	else
		puts(on ? "yes" : "no");
}

void print_set(const char *key, const char *const *names, unsigned int bits)
{
	print_key(key);
	fputs(json ? "[" : bits ? "" : "none", stdout);
	for (; bits; bits >>= 1, names++) {
		if (!(bits & 1))
			continue;
		if (json)
			print_json_string(*names);
		else
			fputs(*names, stdout);
		fputs(bits > 1 ? ", " : "", stdout);
	}
	putchar(json ? ']' : '\n');
}

void print_real(const char *key, double number, const char *unit)
{
	print_key(key);
	printf("%.3f", number);
	if (!json)
		puts(unit);
}

static bool has_prefix(const char *text, const char *const *prefixes)
{
	while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

void print_environment(const char *key, const char *const *prefixes)
{
	const char *separator = "";

	if (json) {
		print_key(key);
		putchar('[');
	}
	for (char **entry = environ; *entry; entry++) {
		if (!has_prefix(*entry, prefixes))
			continue;
		if (json) {
			fputs(separator, stdout);
			print_json_string(*entry);
			separator = ", ";
		} else {
			print_text(key, *entry);
		}
	}
	fputs(json ? "]" : "", stdout);
}

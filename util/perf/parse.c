#include "parse.h"

#include <ctype.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guard.h"

#define SIZE_LIMIT 0x1p36
#define DAY_NS 86400e9

struct unit {
	const char *name;
	double factor;
};

static const struct unit size_units[] = {
	{"b", 1},	{"k", 0x1p10},	 {"kb", 0x1p10},  {"kib", 0x1p10},
	{"m", 0x1p20},	{"mb", 0x1p20},	 {"mib", 0x1p20}, {"g", 0x1p30},
	{"gb", 0x1p30}, {"gib", 0x1p30}, {NULL, 0},
};
static const struct unit count_units[] = {{"k", 1e3}, {"m", 1e6}, {NULL, 0}};
static const struct unit time_units[] = {
	{"ns", 1},  {"us", 1e3},   {"ms", 1e6},
	{"s", 1e9}, {"min", 60e9}, {NULL, 0},
};

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_spaces(text);
	return !strncasecmp(text, word, length) && !*skip_spaces(text + length);
}

/* Returns NAN, which is within no bounds, if `text` is no such quantity. */
static double quantity(const char *text, const struct unit *units, double bare)
{
	char *rest;
	double number;

	text = skip_spaces(text);
	if (!isdigit((unsigned char)*text) && *text != '.')
		return NAN;
	number = strtod(text, &rest);
	if (!*skip_spaces(rest))
		return number * bare;
	for (; units->name && rest != text; units++)
		if (is_word(rest, units->name))
			return number * units->factor;
	return NAN;
}

static bool is_whole(double number, double least, double most)
{
	return number >= least && number <= most && number == floor(number);
}

void parse_words(const char *option, const char *text, struct words *words)
{
	char *rest = words->text;

	if (snprintf(rest, TEXT_MAX, "%s", text) >= TEXT_MAX)
		fail_usage("%s: the list is too long", option);
	words->count = 0;
	while (rest) {
		char *word = (char *)skip_spaces(strsep(&rest, ","));
		size_t length = strlen(word);

		while (length && isspace((unsigned char)word[length - 1]))
			word[--length] = '\0';
		if (!length)
			continue;
		if (words->count == LIST_MAX)
			fail_usage("%s: the list is too long", option);
		words->word[words->count++] = word;
	}
	if (!words->count)
		fail_usage("%s: the list is empty", option);
}

int parse_choice(const char *option, const char *text, const char *const *names)
{
	char known[512] = "";

	for (int i = 0; names[i]; i++) {
		size_t used = strlen(known);

		if (is_word(text, names[i]))
			return i;
		snprintf(known + used, sizeof(known) - used, "%s%s",
			 i ? ", " : "", names[i]);
	}
	fail_usage("%s: '%s' is not one of %s", option, text, known);
}

size_t parse_count(const char *option, const char *text, size_t least,
		   size_t most)
{
	double count = quantity(text, count_units, 1);

	if (!is_whole(count, (double)least, (double)most))
		fail_usage("%s: '%s' is not a whole number from %zu to %zu",
			   option, text, least, most);
	return (size_t)count;
}

size_t parse_size(const char *option, const char *text)
{
	double size = quantity(text, size_units, 1);

	if (!is_whole(size, 1, SIZE_LIMIT))
		fail_usage("%s: '%s' is not a size from 1 B to 64 GiB, such as "
			   "8, 64k or 1MiB",
			   option, text);
	return (size_t)size;
}

double parse_duration(const char *option, const char *text, double unit_ns)
{
	double ns = quantity(text, time_units, unit_ns);

	if (!(ns >= 1 && ns <= DAY_NS))
		fail_usage("%s: '%s' is not a time from 1 ns to a day, such as "
			   "10ms or 30s",
			   option, text);
	return ns;
}

double parse_period(const char *option, const char *text, double unit_ns)
{
	double ns = quantity(text, time_units, unit_ns);

	if (is_word(text, "never"))
		return INFINITY;
	if (!(ns >= 1 && ns <= DAY_NS))
		fail_usage("%s: '%s' is neither 'never' nor a time from 1 ns "
			   "to a day, such as 500us or 10ms",
			   option, text);
	return ns;
}

static size_t parse_cpu(const char *option, const char *text)
{
	return parse_count(option, text, 0, CPU_SETSIZE - 1);
}

/* A range steps from n to n * factor + addend. */
static void parse_ranges(const char *option, const char *text,
			 size_t (*parse)(const char *, const char *),
			 size_t factor, size_t addend, struct numbers *numbers)
{
	struct words words;

	parse_words(option, text, &words);
	numbers->count = 0;
	for (size_t i = 0; i < words.count; i++) {
		char *from = (char *)words.word[i];
		char *to = strpbrk(from + 1, "-:");
		size_t first, last;

		if (to)
			*to++ = '\0';
		first = parse(option, from);
		last = to ? parse(option, to) : first;
		if (last < first)
			fail_usage("%s: the range %s-%s runs backwards", option,
				   from, to);
		for (size_t n = first; n <= last; n = n * factor + addend) {
			if (numbers->count == LIST_MAX)
				fail_usage("%s: the list is too long", option);
			numbers->value[numbers->count++] = n;
		}
	}
}

void parse_sizes(const char *option, const char *text, struct numbers *sizes)
{
	parse_ranges(option, text, parse_size, 2, 0, sizes);
}

void parse_cpus(const char *option, const char *text, struct numbers *cpus)
{
	parse_ranges(option, text, parse_cpu, 1, 1, cpus);
}

/* Values as people type them.  Bad ones end the program, naming `option`. */
#ifndef WEFT_PERF_PARSE_H
#define WEFT_PERF_PARSE_H

#include <stddef.h>

enum {
	LIST_MAX = 256,
	TEXT_MAX = 4096
};

struct words {
	size_t count;
	const char *word[LIST_MAX];
	char text[TEXT_MAX];
};

struct numbers {
	size_t count;
	size_t value[LIST_MAX];
};

/* Splits at commas and trims. */
void parse_words(const char *option, const char *text, struct words *words);
/* Returns an index into `names`, which ends with NULL. */
int parse_choice(const char *option, const char *text,
		 const char *const *names);
size_t parse_count(const char *option, const char *text, size_t least,
		   size_t most);
size_t parse_size(const char *option, const char *text);
/* In nanoseconds; a bare number counts `unit_ns`. */
double parse_duration(const char *option, const char *text, double unit_ns);
/* The same, or INFINITY for "never". */
double parse_period(const char *option, const char *text, double unit_ns);
/* "8,1k-1M": a range doubles. */
void parse_sizes(const char *option, const char *text, struct numbers *sizes);
/* "0,4-7" */
void parse_cpus(const char *option, const char *text, struct numbers *cpus);

#endif

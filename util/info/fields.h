/* A report's fields on standard output, as indented text or as JSON. */
#ifndef WEFT_INFO_FIELDS_H
#define WEFT_INFO_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

void fields_begin(bool json);
void fields_end(void);

/* A list holds items, and an item holds fields. */
void list_begin(const char *key);
void list_end(void);
void item_begin(const char *name);
void item_end(void);

/* An empty text is null in JSON, and has no line otherwise. */
void print_text(const char *key, const char *text);
void print_number(const char *key, size_t number, const char *unit);
void print_real(const char *key, double number, const char *unit);
void print_switch(const char *key, bool on);
/* Prints the names whose bits are set. */
void print_set(const char *key, const char *const *names, unsigned int bits);
/* Prints the variables whose names start with one of `prefixes`. */
void print_environment(const char *key, const char *const *prefixes);

#endif

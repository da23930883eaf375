/* Text on standard output that stays text, whatever it holds. */
#ifndef WEFT_UTIL_QUOTE_H
#define WEFT_UTIL_QUOTE_H

/* Bytes that are not UTF-8 become U+FFFD. */
void print_json_string(const char *text);
void print_csv_field(const char *text);

#endif

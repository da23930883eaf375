#include "report.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <rdma/fabric.h>

#include "guard.h"
#include "options.h"
#include "quote.h"

struct field {
	const char *name;
	const char *text; /* or NULL for a number */
	double number;
};

static size_t rows;

static void print_value(const struct field *field, bool json)
{
	if (field->text)
		(json ? print_json_string : print_csv_field)(field->text);
	else if (!isfinite(field->number))
		fputs(json ? "null" : "", stdout);
	else if (field->number == floor(field->number))
		printf("%.0f", field->number);
	else
		printf("%.6g", field->number);
}

static void print_csv(const struct field *fields, size_t count)
{
	for (size_t i = 0; i < count && !rows; i++)
		printf("%s%c", fields[i].name, i + 1 < count ? ',' : '\n');
	for (size_t i = 0; i < count; i++) {
		print_value(&fields[i], false);
		putchar(i + 1 < count ? ',' : '\n');
	}
}

static void print_json(const struct field *fields, size_t count)
{
	if (!rows)
		printf("{\"version\": \"%s\", \"libfabric\": \"%u.%u\", "
		       "\"rows\": [",
		       WEFT_VERSION, FI_MAJOR(fi_version()),
		       FI_MINOR(fi_version()));
	fputs(rows ? ",\n  {" : "\n  {", stdout);
	for (size_t i = 0; i < count; i++) {
		printf("%s\"%s\": ", i ? ", " : "", fields[i].name);
		print_value(&fields[i], true);
	}
	putchar('}');
}

static void print_table_heading(void)
{
	const struct words *providers = &options.providers;

	printf("libfabric %u.%u", FI_MAJOR(fi_version()),
	       FI_MINOR(fi_version()));
	if (providers->count > 1 || options.compare)
		printf("; ratios are to %s",
		       providers->word[providers->count - 1]);
	printf("\n%-13s %8s  %-20s %-6s %7s %4s %9s %-4s %7s %7s %7s\n", "test",
	       "size", "provider", "cores", "bare ns", "n", "median", "",
	       "ratio", "added", "variant");
}

static void format_size(char *text, size_t room, size_t size)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
	size_t unit = 0;

	for (; size % 1024 == 0 && unit + 1 < COUNT(units); unit++)
		size /= 1024;
	snprintf(text, room, "%zu %s", size, units[unit]);
}

static void print_table(const struct row *row)
{
	const double ratios[] = {row->ratio, row->added_ratio,
				 row->variant_ratio};
	int decimals = row->value >= 100 ? 0 : row->value >= 10 ? 1 : 3;
	int gap = 4 - (int)strlen(row->unit);
	char size[32], name[128];

	if (!rows)
		print_table_heading();
	format_size(size, sizeof(size), row->size);
	snprintf(name, sizeof(name), "%s %s", row->provider, row->variant);
	printf("%-13s %8s  %-20s %-6s ", row->test, size, name, row->placement);
	if (isfinite(row->bare_ns))
		printf("%7.0f", row->bare_ns);
	else
		printf("%7s", "-");
	printf(" %4zu %9.*f %s", row->samples, decimals, row->value, row->unit);
	for (size_t i = 0; i < COUNT(ratios); i++) {
		gap += 8;
		if (isfinite(ratios[i])) {
			printf(" %*.2fx", gap - 2, ratios[i]);
			gap = 0;
		}
	}
	putchar('\n');
}

static void flush(void)
{
	if (fflush(stdout))
		fail("cannot write the results: %s", strerror(errno));
}

void report_row(const struct row *row)
{
	const struct field fields[] = {
		{"test", row->test, 0},
		{"size", NULL, (double)row->size},
		{"provider", row->provider, 0},
		{"variant", row->variant, 0},
		{"placement", row->placement, 0},
		{"samples", NULL, (double)row->samples},
		{"median", NULL, row->value},
		{"unit", row->unit, 0},
		{"bare_ns", NULL, row->bare_ns},
		{"added_ns", NULL, row->added_ns},
		{"ratio", NULL, row->ratio},
		{"added_ratio", NULL, row->added_ratio},
		{"variant_ratio", NULL, row->variant_ratio},
	};

	if (options.format == FORMAT_CSV)
		print_csv(fields, COUNT(fields));
	else if (options.format == FORMAT_JSON)
		print_json(fields, COUNT(fields));
	else
		print_table(row);
	rows++;
	flush();
}

void report_end(void)
{
	if (!rows)
		fail("nothing could be measured");
	if (options.format == FORMAT_JSON)
		puts("\n]}");
	flush();
}

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

static const char prefix[] = "weft: transport=";

const char *const stats_kind_names[STATS_KINDS] = {"write", "read", "atomic"};

int stats_capture = -1;
static char lines[64 * KIB];
static pthread_mutex_t capture_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t sum_field(const char *text, const char *field)
{
	char key[64];
	int length = snprintf(key, sizeof(key), " %s=", field);
	uint64_t sum = 0;

	for (; (text = strstr(text, key)); text += length)
		sum += strtoull(text + length, NULL, 10);
	return sum;
}

static void record(const char *line)
{
	static const char *const operations[] = {
		"sends",	   "native_writes",  "emulated_writes",
		"native_reads",	   "emulated_reads", "native_atomics",
		"emulated_atomics"};
	const char *start = line + strlen(prefix);
	size_t used = strlen(lines);
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, " "), start);
	if (test_options.transport && !strcasestr(test_options.transport, name))
		board_conclude(VERDICT_FAIL, "%s carried the traffic, not %s",
			       name, test_options.transport);
	for (size_t i = 0; i < COUNT_OF(operations); i++)
		board->operations += sum_field(line, operations[i]);
	snprintf(lines + used, sizeof(lines) - used, "%s", line);
}

/* Empties a capture: statistics are recorded, and the rest is printed. */
void stats_forward(int capture)
{
	FILE *file = fdopen(dup(capture), "r");
	char line[2048];

	if (!file)
		return;
	rewind(file);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, prefix, strlen(prefix)) == 0)
			record(line);
		else
			fputs(line, stderr);
	}
	fclose(file);
	if (ftruncate(capture, 0) || lseek(capture, 0, SEEK_SET))
		board_conclude(VERDICT_FAIL, "cannot empty the capture file");
}

int stats_close_endpoint(struct fid *fid)
{
	pthread_mutex_lock(&capture_lock);
	if (stats_capture < 0)
		stats_capture = memfd_create("stderr", MFD_CLOEXEC);
	int saved = dup(STDERR_FILENO);

	dup2(stats_capture, STDERR_FILENO);
	int status = fi_close(fid);

	dup2(saved, STDERR_FILENO);
	close(saved);
	stats_forward(stats_capture);
	pthread_mutex_unlock(&capture_lock);
	return status;
}

void stats_reset(void)
{
	lines[0] = '\0';
}

const char *stats_lines(void)
{
	return lines;
}

uint64_t stats_total(const char *field)
{
	return sum_field(lines, field);
}

static uint64_t count_kind(const char *way, enum stats_kind kind)
{
	char field[32];

	snprintf(field, sizeof(field), "%s_%ss", way, stats_kind_names[kind]);
	return stats_total(field);
}

void stats_check(enum stats_kind kind, uint64_t count)
{
	uint64_t native = count_kind("native", kind);
	uint64_t emulated = count_kind("emulated", kind);

	if (native + emulated != count)
		test_fail("%" PRIu64 " %ss were made, but %" PRIu64
			  " native and %" PRIu64 " emulated were counted",
			  count, stats_kind_names[kind], native, emulated);
	if (test_options.native & (1U << kind) && native <= emulated)
		test_fail("%" PRIu64 " of %" PRIu64 " %ss were emulated",
			  emulated, count, stats_kind_names[kind]);
}

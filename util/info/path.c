#include "path.h"

#include <stdio.h>

#include "fields.h"
#include "pair.h"
#include "survey.h"

enum {
	LENGTH = 1 << 20,
	/* Within a GPU, less would time only the launch. */
	GPU_COPY_LENGTH = 8 << 20,
	TEXT_SIZE = 1024,
};

static const char *const verdicts[] = {"ok", "failed", "skipped"};

static size_t length_of(const struct path *path)
{
	return path->gpu != HOST_MEMORY && !*path->ports ? GPU_COPY_LENGTH
							 : LENGTH;
}

/* Makes that GPU the only one, among those that the user allows. */
static void choose_gpu(int gpu)
{
	const char *allowed = getenv("CUDA_VISIBLE_DEVICES");
	char text[TEXT_SIZE];

	snprintf(text, sizeof(text), "%d", gpu);
	for (; allowed && gpu; gpu--)
		allowed = strchr(allowed, ',') ? strchr(allowed, ',') + 1 : "";
	if (allowed)
		snprintf(text, sizeof(text), "%.*s", (int)strcspn(allowed, ","),
			 allowed);
	setenv("CUDA_VISIBLE_DEVICES", text, 1);
}

/* Both processes have the same ports in the same order, so that what a NIC
 * sends is addressed to itself. */
static void choose_ports(const struct path *path)
{
	char port[16];

	setenv("LOCAL_RANK", "0", 1);
	setenv("FI_WEFT_RAILS", "8", 0);
	unsetenv("UCX_NET_DEVICES");
	setenv("UCX_TLS",
	       path->gpu == HOST_MEMORY ? "^sm,tcp" : "^sm,tcp,cuda_ipc", 1);
	if (!path->nic)
		return;
	snprintf(port, sizeof(port), "%u", path->nic->port);
	setenv("FI_WEFT_VERBS_DEVICE", path->nic->device, 1);
	setenv("FI_WEFT_VERBS_PORT", port, 1);
}

static void travel(void *argument)
{
	struct path *path = argument;

	survey_use_provider(path->provider);
	setenv("FI_WEFT_TRANSPORT", path->transport, 1);
	setenv("FI_WEFT_IFACE", "lo", 1);
	setenv("FI_WEFT_STATS", "1", 1);
	if (*path->ports)
		choose_ports(path);
	if (path->gpu != HOST_MEMORY)
		choose_gpu(path->gpu);
	traffic_run(path->gpu == HOST_MEMORY ? &device_host : &device_cuda,
		    length_of(path), &path->traffic);
}

void path_fail(struct path *path, const char *step)
{
	path->verdict = FAILED;
	weft_explain(path->reason, 0, "%s, at: %s", path->ending.failure, step);
}

void path_try(struct path *path, unsigned int timeout)
{
	children_run(2, travel, path, timeout, &path->ending);
	if (*path->ending.failure)
		path_fail(path, path->traffic.step);
}

/* From the statistics, which an endpoint prints as it closes:
 * "rail0=mlx5_0:1 rail0_bytes=1024".  Each process counts what it posted. */
static void describe_rails(const struct path *path, char *text)
{
	*text = '\0';
	for (int rail = 0;; rail++) {
		char key[32], name[WEFT_NIC_NAME] = "";
		const char *at = path->ending.log;
		double bytes = 0;

		snprintf(key, sizeof(key), " rail%d=", rail);
		while ((at = strstr(at, key))) {
			at += strlen(key);
			if (sscanf(at, "%71s", name) == 1 && strchr(at, '='))
				bytes += strtod(strchr(at, '=') + 1, NULL);
		}
		if (!*name)
			return;
		weft_append(text, TEXT_SIZE, "%s%s %.0f MB", rail ? ", " : "",
			    name, bytes / 1e6);
	}
}

static const char *way(const struct measurement *measurement, int operation)
{
	if (measurement->direct > 0.9)
		return operation == MESSAGE ? "zero-copy" : "native";
	if (measurement->direct < 0.1)
		return operation == MESSAGE ? "staged" : "emulated";
	return "mixed";
}

void path_print_heading(void)
{
	printf("\n%-22s %-7s %8s  %-12s  %-18s %-18s %s\n", "path", "result",
	       "8 B, us", "buffers", "message, GB/s", "write, GB/s",
	       "read, GB/s");
}

static void print_measurements(const struct path *path, int buffer)
{
	printf("  %-12s", buffer_names[buffer]);
	for (int operation = 0; operation < OPERATIONS; operation++) {
		const struct measurement *measurement =
			&path->traffic.measurements[buffer][operation];

		printf(" %8.2f %-*s", measurement->rate,
		       operation + 1 < OPERATIONS ? 9 : 0,
		       way(measurement, operation));
	}
	putchar('\n');
}

static bool comes_of_closing(const char *line)
{
	return strstr(line, "weft: transport=") ||
	       strstr(line, "it closed its endpoint");
}

static void print_log(const struct path *path)
{
	struct ending ending = path->ending;
	char *rest = ending.log;

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line &&
		    (path->verdict == FAILED || !comes_of_closing(line)))
			printf("    | %s\n", line);
}

void path_print_row(const struct path *path)
{
	char rails[TEXT_SIZE];

	printf("%-22s %-7s ", path->name, verdicts[path->verdict]);
	if (path->verdict == PASSED) {
		printf("%8.2f", path->traffic.latency);
		print_measurements(path, 0);
		printf("%39s", "");
		print_measurements(path, 1);
	} else {
		puts(path->reason);
	}
	describe_rails(path, rails);
	if (*rails && !path->nic)
		printf("    rails: %s\n", rails);
	print_log(path);
}

static void print_measurement_fields(const struct path *path)
{
	print_number("length", length_of(path), "");
	print_real("latency", path->traffic.latency, "");
	for (int buffer = 0; buffer < 2; buffer++) {
		for (int operation = 0; operation < OPERATIONS; operation++) {
			const struct measurement *measurement =
				&path->traffic.measurements[buffer][operation];
			char key[64] = "";

			weft_append(key, sizeof(key), "%s_%s",
				    buffer_names[buffer],
				    operation_names[operation]);
			print_real(key, measurement->rate, "");
			weft_append(key, sizeof(key), "_way");
			print_text(key, way(measurement, operation));
		}
	}
}

void path_print_fields(const struct path *path)
{
	char rails[TEXT_SIZE];

	describe_rails(path, rails);
	item_begin(path->name);
	print_text("result", verdicts[path->verdict]);
	print_text("reason", path->reason);
	print_text("transport", path->traffic.transport);
	print_text("ports", path->ports);
	print_text("rails", rails);
	if (path->verdict == PASSED)
		print_measurement_fields(path);
	print_text("log", path->ending.log);
	item_end();
}

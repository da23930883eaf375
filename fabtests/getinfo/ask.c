#include "ask.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char log_text[64 * KIB];

/* libfabric reads this once, at its first call. */
__attribute__((constructor)) static void ask_for_warnings(void)
{
	setenv("FI_LOG_LEVEL", "warn", 1);
	setenv("FI_LOG_PROV", "weft", 1);
}

struct fi_info *blank_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	test_own_info(hints);
	return hints;
}

static int ask(const struct question *question, struct fi_info **info)
{
	/* The newest symbol: an older one drops the fields added since. */
	__typeof__(fi_getinfo) *getinfo = dlsym(RTLD_DEFAULT, "fi_getinfo");
	uint32_t version = question->version;
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO), status;

	if (!version || version > fi_version())
		version = fi_version();
	dup2(log, STDERR_FILENO);
	status = getinfo(version, question->node, question->service,
			 question->flags, question->hints, info);
	dup2(saved, STDERR_FILENO);
	close(saved);
	memset(log_text, 0, sizeof(log_text));
	CHECK(pread(log, log_text, sizeof(log_text) - 1, 0) >= 0);
	close(log);
	if (!status)
		test_own_info(*info);
	return status;
}

bool logged(const char *text)
{
	return strstr(log_text, text);
}

struct fi_info *granted(const struct question *question)
{
	struct fi_info *info;

	if (ask(question, &info) || logged(":weft:"))
		test_fail("refused, or warned of: %s", log_text);
	for (const struct fi_info *entry = info; entry; entry = entry->next)
		if (strcmp(entry->fabric_attr->prov_name, "weft") != 0)
			test_fail("%s answered", entry->fabric_attr->prov_name);
	return info;
}

void refused(const char *reason, const struct question *question)
{
	struct fi_info *info;

	test_status("fi_getinfo", ask(question, &info), -FI_ENODATA);
	if (!logged(reason))
		test_fail("the log lacks '%s': %s", reason, log_text);
}

uint64_t hmem(void)
{
	struct fi_info *info;

	return ask(&(struct question){.hints = WITH(caps, FI_HMEM)}, &info)
		       ? 0
		       : FI_HMEM;
}

static void pass(struct node *node, enum op_kind send, enum op_kind receive)
{
	uint64_t *words = test_alloc(2 * sizeof(*words));
	struct op *posted = POST(node, receive, .buf = &words[1], .len = 8);

	words[0] = 0x1234 + send;
	RUN(node, send, .buf = &words[0], .len = 8);
	WAIT(posted);
	EQUAL(words[1], words[0]);
}

static void reach_memory(struct node *node)
{
	struct region *region = region_start(node, 8);
	uint64_t *words = test_alloc(2 * sizeof(*words));

	words[0] = 21;
	RUN(node, OP_WRITE, .buf = words, .len = 8, .region = region,
	    .flags = FI_DELIVERY_COMPLETE);
	if (node->info->caps & FI_ATOMIC)
		RUN(node, OP_ATOMIC, .buf = words, .len = 8, .region = region,
		    .datatype = FI_UINT64, .atomic = FI_SUM,
		    .flags = FI_DELIVERY_COMPLETE);
	RUN(node, OP_READ, .buf = &words[1], .len = 8, .region = region);
	EQUAL(words[1], node->info->caps & FI_ATOMIC ? 42 : 21);
}

struct node *exercise(struct fi_info *info)
{
	struct node *node =
		START(.info = info, .av_type = info->domain_attr->av_type);

	CHECK(node_name(node).length <= 48);
	if (info->caps & FI_MSG)
		pass(node, OP_SEND, OP_RECV);
	if (info->caps & FI_TAGGED)
		pass(node, OP_TSEND, OP_TRECV);
	if (info->caps & FI_RMA)
		reach_memory(node);
	return node;
}

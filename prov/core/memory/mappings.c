#include "memory/mappings.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* struct procmap_query and PROCMAP_QUERY, from Linux 6.11. */
struct query {
	uint64_t size, query_flags, address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)

enum {
	QUERY_PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC,
	QUERY_SHARED = 8,
};

bool weft_lines_open(struct weft_lines *lines, const char *path)
{
	lines->start = lines->end = 0;
	lines->fd = open(path, O_RDONLY | O_CLOEXEC);
	return lines->fd >= 0;
}

const char *weft_lines_next(struct weft_lines *lines)
{
	for (;;) {
		char *line = lines->text + lines->start;
		size_t held = lines->end - lines->start;
		char *end = memchr(line, '\n', held);
		ssize_t got;

		if (end) {
			*end = '\0';
			lines->start += (size_t)(end - line) + 1;
			return line;
		}
		held = weft_min(held, sizeof(lines->text) / 2);
		memmove(lines->text, line, held);
		got = read(lines->fd, lines->text + held,
			   sizeof(lines->text) - held);
		lines->start = 0;
		lines->end = held + (got > 0 ? (size_t)got : 0);
		if (got <= 0)
			return NULL;
	}
}

void weft_lines_close(struct weft_lines *lines)
{
	close(lines->fd);
}

bool weft_mapping_parse(const char *line, struct weft_mapping *mapping)
{
	char *rest;
	uintptr_t start = strtoull(line, &rest, 16);
	unsigned int major, minor;

	if (*rest != '-')
		return false;
	*mapping = (struct weft_mapping){
		.range = {start, strtoull(rest + 1, &rest, 16)}};
	mapping->protection = (rest[1] == 'r' ? PROT_READ : 0) |
			      (rest[2] == 'w' ? PROT_WRITE : 0) |
			      (rest[3] == 'x' ? PROT_EXEC : 0);
	mapping->shared = rest[4] == 's';
	mapping->offset = strtoull(rest + 5, &rest, 16);
	major = (unsigned int)strtoul(rest, &rest, 16);
	minor = (unsigned int)strtoul(rest + 1, &rest, 16);
	mapping->file = (struct weft_file_id){makedev(major, minor),
					      strtoull(rest, &rest, 10)};
	rest += strspn(rest, " ");
	memcpy(mapping->name, rest, strnlen(rest, sizeof(mapping->name) - 1));
	return true;
}

/* Returns 0 or an errno. */
static int ask(int fd, uintptr_t address, struct weft_mapping *mapping)
{
	struct query query = {.size = sizeof(query),
			      .address = address,
			      .name_size = sizeof(mapping->name),
			      .name = (uintptr_t)mapping->name};

	memset(mapping->name, 0, sizeof(mapping->name));
	if (ioctl(fd, QUERY, &query))
		return errno;
	mapping->range = (struct weft_interval){query.start, query.end};
	mapping->protection = (int)(query.flags & QUERY_PROTECTION);
	mapping->shared = query.flags & QUERY_SHARED;
	mapping->file = (struct weft_file_id){makedev(query.major, query.minor),
					      query.inode};
	mapping->offset = query.offset;
	return 0;
}

static bool search(struct weft_lines *lines, uintptr_t address,
		   struct weft_mapping *mapping)
{
	for (const char *line; (line = weft_lines_next(lines));)
		if (weft_mapping_parse(line, mapping) &&
		    address < mapping->range.end)
			return address >= mapping->range.start;
	return false;
}

bool weft_mapping_at(uintptr_t address, struct weft_mapping *mapping)
{
	struct weft_lines lines;
	bool found;
	int error;

	if (!weft_lines_open(&lines, "/proc/self/maps"))
		return false;
	error = ask(lines.fd, address, mapping);
	found = !error || (error != ENOENT && search(&lines, address, mapping));
	weft_lines_close(&lines);
	return found;
}

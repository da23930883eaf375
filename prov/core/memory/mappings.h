/* What the kernel says of this process's mappings.  Nothing here allocates. */
#ifndef WEFT_MEMORY_MAPPINGS_H
#define WEFT_MEMORY_MAPPINGS_H

#include "memory/monitor.h"

struct weft_file_id {
	uint64_t device, inode; /* as stat gives them */
};

struct weft_mapping {
	struct weft_interval range;
	int protection; /* PROT_READ and so on */
	bool shared;
	struct weft_file_id file; /* its inode is 0 for anonymous memory */
	uint64_t offset;
	char name[256]; /* cut short if need be */
};

/* Reads a file of /proc line by line. */
struct weft_lines {
	int fd;
	size_t start, end;
	char text[4096];
};

static inline bool weft_file_id_equal(struct weft_file_id a,
				      struct weft_file_id b)
{
	return a.device == b.device && a.inode == b.inode;
}

/* System V segments have numbers of their own, which an inode may share. */
static inline bool weft_mapping_shares(const struct weft_mapping *mapping,
				       struct weft_file_id file)
{
	return mapping->shared && weft_file_id_equal(mapping->file, file) &&
	       strncmp(mapping->name, "/SYSV", 5) != 0;
}

bool weft_lines_open(struct weft_lines *lines, const char *path);
/* The next line, or the start of a very long one.  NULL at the end. */
const char *weft_lines_next(struct weft_lines *lines);
void weft_lines_close(struct weft_lines *lines);

/* Takes a line of /proc/self/maps.  False if it is some other line. */
bool weft_mapping_parse(const char *line, struct weft_mapping *mapping);
/* The one that holds an address. */
bool weft_mapping_at(uintptr_t address, struct weft_mapping *mapping);

#endif

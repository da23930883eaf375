/*
 * The shared memory behind a named address vector: a log of changes, which each
 * process of the user that has it open replays into its own table.  It goes
 * when the last of them closes it.
 */
#ifndef WEFT_CM_AV_FILE_H
#define WEFT_CM_AV_FILE_H

#include "cm/name.h"

struct weft_av_change {
	fi_addr_t removed;     /* or FI_ADDR_NOTAVAIL for an insertion */
	struct weft_name name; /* which gets the next number */
};

struct weft_av_file;

/* With `existing`, -FI_ENOENT unless another process has it open. */
int weft_av_file_open(const char *name, bool existing,
		      struct weft_av_file **result, char *why);
/* Takes NULL too. */
void weft_av_file_close(struct weft_av_file *file);

/* The first change that has not been skipped, if there is one. */
bool weft_av_file_peek(struct weft_av_file *file,
		       struct weft_av_change *change);
void weft_av_file_skip(struct weft_av_file *file);

/* Keeps other processes from appending. */
int weft_av_file_lock(struct weft_av_file *file);
void weft_av_file_unlock(struct weft_av_file *file);
/* Under the lock, with every change skipped. */
int weft_av_file_append(struct weft_av_file *file,
			const struct weft_av_change *change);

#endif

/* The FI_WEFT_* variables. */
#ifndef WEFT_BASE_SETTINGS_H
#define WEFT_BASE_SETTINGS_H

#include "base/common.h"

enum {
	WEFT_RAILS_MAX = 8
};

/* Which regions local peers map, besides those from Weft's allocator. */
enum weft_sharing {
	WEFT_SHARE_NONE,
	WEFT_SHARE_SAFE,  /* files that put the initiator at no new risk */
	WEFT_SHARE_FILES, /* and those that could be truncated */
	WEFT_SHARE_ALL,	  /* and private memory, which is moved */
};

struct weft_settings {
	char transport[256];
	char iface[512];
	uint64_t rails;
	uint16_t first_port, last_port;		  /* 0: any */
	uint64_t timeout, stall_warning;	  /* nanoseconds */
	uint64_t unexpected_limit, backlog_limit; /* bytes */
	uint64_t mr_cache_size; /* bytes; UINT64_MAX: as the host allows */
	int stats, yield;
	enum weft_sharing sharing;
	bool cpu_atomics;
	bool trust_userfaultfd; /* even where guard regions escape it */
};

/* Tells libfabric of every variable, the shipped transports' included. */
void weft_settings_define(void);
/* Such as "verbs_port", or NULL after the last. */
const char *weft_setting_name(size_t index);
int weft_settings_read(struct weft_settings *settings, char *why);

/* As in struct weft_host. */
int weft_setting_text(const char *name, char *value, size_t size, char *why);
int weft_setting_number(const char *name, uint64_t min, uint64_t max,
			uint64_t *value, char *why);
int weft_setting_switch(const char *name, int *value, char *why);
int weft_setting_duration(const char *name, uint64_t *nanoseconds, char *why);

#endif

/* The dynamic window, and the memory attached to it. */
#ifndef WEFT_MPI_WINDOW_H
#define WEFT_MPI_WINDOW_H

#include "world.h"

enum {
	KEY_PIECES = 16,
	ANCHOR_WORDS = 8192,
};

/* Packed, it ends after the last piece.  No MPI call may span two pieces. */
struct weft_key {
	/* the address of ANCHOR_WORDS words that are always there */
	uint64_t anchor;
	uint64_t count;
	uint64_t ends[KEY_PIECES]; /* ascending */
};

extern MPI_Win window;

/* Both are collective.  Without a window, the log says why. */
bool window_open(bool wanted);
void window_close(void);

/* MPI cannot keep a rank out of the window.  So the serial of a connection that
 * we end goes into the anchor, where the peer looks around its accesses. */
void window_shut_out(uint64_t serial);

static inline MPI_Aint window_anchor_word(const struct weft_key *key,
					  uint64_t serial)
{
	return (MPI_Aint)(key->anchor +
			  serial % ANCHOR_WORDS * sizeof(uint64_t));
}

/* The transport's slots. */
int window_expose(struct weft_iface *iface, void *base, size_t length,
		  unsigned int access, struct weft_memory **memory,
		  struct weft_packed_key *packed, char *why);
void window_conceal(struct weft_iface *iface, struct weft_memory *memory);
int window_unpack(struct weft_conn *conn, const void *packed, size_t length,
		  struct weft_key **key);
void window_release(struct weft_iface *iface, struct weft_key *key);

#endif

/* A handshake socket, read and written a note at a time. */
#ifndef WEFT_DISPATCH_LINK_H
#define WEFT_DISPATCH_LINK_H

#include "dispatch/note.h"

enum weft_link_state {
	WEFT_LINK_DIALLING, /* the dialler's */
	WEFT_LINK_GREETED,
	WEFT_LINK_OFFERED,
	WEFT_LINK_PROVING,
	WEFT_LINK_PINGED,
	WEFT_LINK_PONGED,
	WEFT_LINK_STRANGER, /* the listener's */
	WEFT_LINK_WELCOMED,
	WEFT_LINK_SETTLED, /* both */
};

/* Descriptors that came with a note. */
struct weft_parcel {
	int count;
	int fds[WEFT_OFFER_FDS];
	bool lost; /* some did not fit under the descriptor limit */
	STAILQ_ENTRY(weft_parcel) link;
};

struct weft_link {
	int fd, epoll_fd;
	enum weft_link_state state;
	bool local; /* a Unix socket to our own user */
	int pid;
	uint8_t round;
	char *shortage; /* why the listener declined, if the fault was its own
			 */
	struct weft_peer *peer;

	/* The note being read.  Its body ends in an extra NUL. */
	struct weft_note note;
	char *body;
	size_t received;
	struct weft_parcel parcel;

	STAILQ_HEAD(, weft_parcel) parcels;
	size_t parcel_count;

	uint64_t deadline; /* a stranger's */
	TAILQ_ENTRY(weft_link) stranger;
};

/* Takes over `fd`, even on failure, and adds it to the epoll set with the link
 * as its pointer.  A link that is dialling is watched for writing. */
struct weft_link *weft_link_new(int fd, int epoll_fd,
				enum weft_link_state state);
void weft_link_free(struct weft_link *link);
/* Stops watching a link that is of no more use, but leaves it open. */
void weft_link_ignore(struct weft_link *link);
/* Whether the other end has closed, whatever is still unread. */
bool weft_link_is_closed(const struct weft_link *link);
/* Ends WEFT_LINK_DIALLING.  Returns how the connection turned out. */
int weft_link_connected(struct weft_link *link);

/* -FI_EAGAIN if nothing was sent. */
int weft_link_send(struct weft_link *link, enum weft_note_type type,
		   const void *body, size_t length, const int *fds,
		   int fd_count);
int weft_link_send_text(struct weft_link *link, enum weft_note_type type,
			const char *text);

/* Drops the last note and reads on.  Returns 0 once the next is whole,
 * -FI_EAGAIN, or another code with `why` if the link is of no more use. */
int weft_link_read(struct weft_link *link, char *why);

/* Puts the current note's descriptors by, and takes out the oldest. */
int weft_link_keep_parcel(struct weft_link *link);
bool weft_link_take_parcel(struct weft_link *link, struct weft_parcel *parcel);
void weft_parcel_close(struct weft_parcel *parcel);

#endif

/* A handshake socket, read and written a message at a time. */
#ifndef WEFT_CM_CM_SOCK_H
#define WEFT_CM_CM_SOCK_H

#include "cm/cm_msg.h"
#include "cm/network.h"

enum weft_cm_sock_state {
	/* The connecting side. */
	WEFT_SOCK_CONNECTING, /* connect(2) has not finished */
	WEFT_SOCK_HELLO_SENT,
	WEFT_SOCK_OFFERED, /* OFFER is unanswered */
	WEFT_SOCK_PROVING, /* the transport's first frame is awaited */
	WEFT_SOCK_PINGED,  /* that timed out: is the peer running at all? */
	WEFT_SOCK_PONGED,  /* it is, and the frame gets a last chance */
	/* The accepting side. */
	WEFT_SOCK_UNAUTHENTICATED, /* the listener's, until HELLO is in */
	WEFT_SOCK_FORWARDED, /* it is in, and another listener is to act on it
			      */
	WEFT_SOCK_WELCOMED,
	/* Both, once a frame has crossed. */
	WEFT_SOCK_ESTABLISHED,
};

/* Descriptors that came with a message. */
struct weft_fds {
	int count;
	int fds[WEFT_OFFER_FDS];
	bool lost; /* some did not fit under the descriptor limit */
	STAILQ_ENTRY(weft_fds) link;
};

struct weft_cm_sock {
	int fd, epoll_fd;
	enum weft_cm_sock_state state;
	bool local; /* a Unix socket to our own user */
	int pid;    /* the other end's, if it is local and visible; or 0 */
	struct in6_addr ip; /* the other end's, on TCP */
	/* A transport reads and writes it, and it is out of the epoll set. */
	bool adopted;
	struct weft_tcp_news news;
	uint8_t round; /* the number of the latest OFFER */
	/* why we declined an offer for want of resources, or NULL */
	char *shortage;
	void *owner;			/* for whoever handles its events */
	struct weft_join_ticket ticket; /* its lane is 0 unless it is to JOIN */
	SLIST_ENTRY(weft_cm_sock) join_link;

	/* The message being read. */
	struct weft_cm_msg msg;
	char *body;	 /* allocated, with an extra NUL at the end */
	size_t received; /* bytes of header and body so far */
	struct weft_fds fds;

	STAILQ_HEAD(, weft_fds)
	fds_queue; /* from FDS messages, not yet taken */
	size_t fds_count;

	/* While it is unauthenticated. */
	uint64_t deadline; /* for HELLO */
	TAILQ_ENTRY(weft_cm_sock) link;
};

/* Takes over `fd`, even on failure, and adds it to the epoll set with the
 * socket as its pointer.  A socket that is connecting is watched for writing.
 */
struct weft_cm_sock *weft_cm_sock_new(int fd, int epoll_fd,
				      enum weft_cm_sock_state state);
void weft_cm_sock_free(struct weft_cm_sock *sock);
/* Stops watching a socket, but leaves it open. */
void weft_cm_sock_ignore(struct weft_cm_sock *sock);
/* Has another epoll set watch it, or with -1 none, in a new state.  A socket
 * that is forwarded is ready at once, and is that set's owner's from then on.
 */
int weft_cm_sock_move(struct weft_cm_sock *sock, int epoll_fd,
		      enum weft_cm_sock_state state);
/* Takes it back from a transport. */
void weft_cm_sock_reclaim(struct weft_cm_sock *sock);
/* Whether the other end has closed, whatever is still unread. */
bool weft_cm_sock_is_closed(const struct weft_cm_sock *sock);
/* Ends WEFT_SOCK_CONNECTING.  Returns how the connection turned out. */
int weft_cm_sock_connected(struct weft_cm_sock *sock);

/* -FI_EAGAIN if nothing was sent. */
int weft_cm_sock_send(struct weft_cm_sock *sock, enum weft_cm_msg_type type,
		      const void *body, size_t length, const int *fds,
		      int fd_count);
int weft_cm_sock_send_text(struct weft_cm_sock *sock,
			   enum weft_cm_msg_type type, const char *text);

/* Drops the last message and reads on.  Returns 0 once the next is whole,
 * -FI_EAGAIN, or another code with `why` if the socket is of no more use. */
int weft_cm_sock_read(struct weft_cm_sock *sock, char *why);

/* Puts the current message's descriptors by, and takes out the oldest. */
int weft_cm_sock_queue_fds(struct weft_cm_sock *sock);
bool weft_cm_sock_take_fds(struct weft_cm_sock *sock, struct weft_fds *fds);
void weft_fds_close(struct weft_fds *fds);

#endif

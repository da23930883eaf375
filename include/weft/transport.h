/*
 * The interface between Weft's core and a transport.
 *
 * A transport is a shared object, libweft-NAME.so, that exports one symbol:
 * weft_transport.  It moves bytes.  Matching, completions, flow control and
 * key checks belong to the core.
 *
 * Rules that hold throughout:
 *
 *  - Failures are negative FI_E* codes.  A function with a `why` argument also
 *    writes the cause, and the remedy if there is one, into its
 *    WEFT_REASON_SIZE bytes.
 *  - A data call ends as WEFT_DONE, WEFT_POSTED or WEFT_RETRY.  A retry has
 *    changed nothing, and the core repeats the call after polling.
 *  - Calls on one interface never overlap, but may come from any thread.
 *    Different interfaces are used at the same time.
 *  - deliver, written, complete and accept may be called only from poll, or
 *    from disconnect on behalf of other connections.  From inside them the core
 *    may call any slot of that interface but close, poll, arm and disconnect.
 *  - From open, prepare or connect, -FI_EMFILE and -FI_ENOSPC are shortages:
 *    the core closes idle connections and tries again.
 *  - Tables only grow at the end.  A slot beyond a table's `size` is absent.
 */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <stddef.h>
#include <stdint.h>

#include <rdma/fi_errno.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_TRANSPORT_ABI 1

enum {
	WEFT_DONE = 0,
	WEFT_POSTED = 1, /* weft_host.complete follows, once */
	WEFT_RETRY = -FI_EAGAIN,
};

enum {
	WEFT_REASON_SIZE = 512,
	WEFT_FRAME_MIN = 8192, /* the payload that every transport carries */
	WEFT_EAGER_MAX = 65536,
	WEFT_OFFER_SIZE = 8192,
	WEFT_OFFER_FDS = 4,
	WEFT_GREETING_SIZE = 256,
	WEFT_KEY_SIZE = 1024,
	WEFT_CELL_PAYLOAD = 32,
	WEFT_PORTS_SIZE = 512,
	WEFT_RING_CELLS = 128,
};

/* The transport defines these. */
struct weft_pd;	    /* its state for one domain: a protection domain */
struct weft_iface;  /* its state for one endpoint */
struct weft_conn;   /* its state for one peer of that endpoint */
struct weft_memory; /* local memory that peers may access */
struct weft_key;    /* a peer's memory that we may access */

/* The core defines these; the transport only hands them back. */
struct weft_route; /* stands for an interface */
struct weft_peer;  /* stands for a connection */
struct weft_op;	   /* stands for a posted call */

struct weft_host;

/* Every frame has one.  Its meaning is the core's. */
struct weft_header {
	uint64_t word[3];
};

/* A short frame in one cache line. */
struct weft_cell {
	uint32_t own;	 /* the transport's */
	uint32_t length; /* of the payload */
	struct weft_header header;
	char payload[WEFT_CELL_PAYLOAD];
};

/*
 * The sending end of a ring of WEFT_RING_CELLS cells in shared memory, to which
 * the core adds short frames without a call.  Positions count bytes, and the
 * bits below a cell's size are the transport's.
 *
 * Unless `sent` is `limit`, the core fills the cell at `sent`, stores `sent` in
 * its `own` with release order, and advances `sent`.  Then, with no fence, it
 * reads *state, and calls announce if the lowest bit is set.
 */
struct weft_cell_ring {
	struct weft_cell *cells;
	const uint32_t *state;
	uint32_t sent, limit;
	/* A hint from deliver_cells: nobody here waits for frames like those
	 * that it last took, so the next may be left to gather. */
	uint32_t unawaited;
};

enum weft_transport_flag {
	/* Reaches only processes of this user on this host.  The core maps
	 * shared regions directly between such peers. */
	WEFT_TRANSPORT_LOCAL = 1 << 0,
	/* A frame that send accepted arrives even if this process dies next. */
	WEFT_TRANSPORT_SEND_DELIVERS = 1 << 1,
	/* put and get beat frames at every size, so the core caches the rkeys
	 * of regions in repeated use. */
	WEFT_TRANSPORT_GRANTS = 1 << 2,
	/* Its atomics are atomic with respect to the CPU's. */
	WEFT_TRANSPORT_COHERENT_ATOMICS = 1 << 3,
	/* Atomics posted on one connection execute in order. */
	WEFT_TRANSPORT_ORDERED_ATOMICS = 1 << 4,
	/* Only the application's threads may call it: progress is manual. */
	WEFT_TRANSPORT_NO_THREAD = 1 << 5,
	/* open waits for other processes.  The core puts it off until an
	 * address is inserted or the endpoint is first polled. */
	WEFT_TRANSPORT_COLLECTIVE = 1 << 6,
	/* For payloads of bulk_min or more, expose, put and get also take CUDA
	 * device memory, which the CPU must not touch.  With
	 * WEFT_TRANSPORT_PINS, they do at any size if `reg` has taken it.  With
	 * a protection domain, only connections that pin are given any. */
	WEFT_TRANSPORT_CUDA = 1 << 7,
	/* The death of a process ends its peers too, so no frame need outlive
	 * its sender. */
	WEFT_TRANSPORT_SHARED_FATE = 1 << 8,
	/* Frames go through a kernel socket.  They may arrive long after their
	 * sender has died, and fail is called after the last.  Sending to the
	 * dead peer makes its kernel discard the rest. */
	WEFT_TRANSPORT_SOCKET = 1 << 9,
	/* With WEFT_TRANSPORT_LOCAL: the peer's core shares no cache with ours
	 * just now, so long frames are best written past the cache. */
	WEFT_TRANSPORT_FAR_READER = 1 << 10,
	/* Its put and get need pinned memory.  The core calls reg in place of
	 * expose, keeps the registrations, and names them in weft_rma.memory.
	 */
	WEFT_TRANSPORT_PINS = 1 << 11,
	/* With flush: a put completes once the peer's NIC has it, and what is
	 * sent afterwards lands behind it.  So the core calls flush only for an
	 * application that asks, and otherwise uses WEFT_RMA_VISIBLE. */
	WEFT_TRANSPORT_ORDERED_PUT = 1 << 12,
	/* The core may open it once for each of several NICs, its rails, and
	 * spread a peer's traffic over them.  It reports to
	 * weft_transport_info's `host`. */
	WEFT_TRANSPORT_RAILS = 1 << 13,
	/* With WEFT_TRANSPORT_LOCAL: the peer has armed its interface, and is
	 * not polling just now. */
	WEFT_TRANSPORT_ASLEEP = 1 << 14,
};

/* How a large payload moves once both buffers are known. */
enum weft_bulk {
	WEFT_BULK_FRAMES,
	WEFT_BULK_GET,	 /* the receiver gets it */
	WEFT_BULK_PUT,	 /* the sender puts it */
	WEFT_BULK_SPLIT, /* each moves half */
};

enum weft_atomic_op {
	WEFT_ATOMIC_CSWAP, /* required: the core builds the rest from it */
	WEFT_ATOMIC_ADD,
	WEFT_ATOMIC_SWAP,
	WEFT_ATOMIC_AND,
	WEFT_ATOMIC_OR,
	WEFT_ATOMIC_XOR,
	WEFT_ATOMIC_READ,
};

/* Limits and abilities.  The core zeroes it first; zero is a safe default. */
struct weft_transport_info {
	uint32_t flags;		/* enum weft_transport_flag */
	uint32_t bulk;		/* enum weft_bulk */
	uint32_t atomic_widths; /* 4, 8 or 4 | 8 bytes */
	uint32_t atomic_ops;	/* a bit for each enum weft_atomic_op */
	size_t max_frame;	/* largest payload; WEFT_FRAME_MIN or more */
	size_t eager_limit;	/* longer messages wait for their receive */
	size_t bulk_min;	/* shorter payloads always move as frames */
	char detail[256];	/* library, version, device: for people */
	/* Set by the core: nonzero if the default list chose the transport, and
	 * not FI_WEFT_TRANSPORT. */
	int by_default;
	/* Set by the core: the nearest RDMA ports, the preferred one first, as
	 * in "mlx5_2:1,mlx5_3:1".  Empty if it knows of none. */
	char rdma_ports[WEFT_PORTS_SIZE];
	/* Set by the core for open: what open_pd made for the endpoint's
	 * domain, or NULL; and the services for this interface and its
	 * connections. */
	struct weft_pd *pd;
	const struct weft_host *host;
};

/* Where an endpoint is, for a transport that needs no socket to find it. */
struct weft_location {
	uint64_t endpoint; /* the core's: random, unique */
	uint64_t job;	   /* nonzero */
	uint32_t rank;
};

/* What one side tells the other in the handshake. */
struct weft_offer {
	size_t length;
	/* Descriptors cross only between processes of one user on one host.
	 * Both sides' copies are the core's, which closes them: dup to give or
	 * keep one. */
	int fd_count;
	int fds[WEFT_OFFER_FDS];
	int pid; /* set by the core: the peer's, if visible here, or 0 */
	uint8_t data[WEFT_OFFER_SIZE];
};

enum weft_access {
	WEFT_ACCESS_READ = 1 << 0,
	WEFT_ACCESS_WRITE = 1 << 1,
	WEFT_ACCESS_ATOMIC = 1 << 2,
	/* Only for reg: our own get may write to it. */
	WEFT_ACCESS_LOCAL_WRITE = 1 << 3,
};

enum weft_memory_kind {
	WEFT_MEMORY_HOST,
	WEFT_MEMORY_CUDA,
};

enum weft_reg_flag {
	/* Nobody reads what lands before its completion, so the NIC may store
	 * it in any order. */
	WEFT_REG_RELAXED = 1 << 0,
	/* Pin nothing, and follow the process's page tables; or fail with
	 * -FI_EOPNOTSUPP. */
	WEFT_REG_ON_DEMAND = 1 << 1,
};

/* Memory to register.  Put and get name its bytes by their addresses. */
struct weft_reg {
	void *base;
	size_t length;
	uint32_t access; /* enum weft_access */
	uint32_t flags;	 /* enum weft_reg_flag */
	uint32_t kind;	 /* enum weft_memory_kind */
	int dmabuf;	 /* that holds it, or -1; open only during the call */
	uint64_t dmabuf_offset; /* of `base` */
};

/* What a peer needs, besides the address, to access exposed memory. */
struct weft_packed_key {
	size_t length;
	uint8_t data[WEFT_KEY_SIZE];
};

enum weft_rma_flag {
	/* With WEFT_TRANSPORT_ORDERED_PUT: do not complete this put until the
	 * target's processor can see it. */
	WEFT_RMA_VISIBLE = 1 << 0,
	/* `local` is CUDA device memory. */
	WEFT_RMA_CUDA = 1 << 1,
};

/* A put or get.  `local` is any host memory, and stays valid until the call
 * completes; this descriptor lasts only for the call. */
struct weft_rma {
	void *local;
	size_t length;	 /* nonzero, unlimited */
	uint64_t remote; /* a virtual address in the peer */
	struct weft_key *key;
	struct weft_op *op;
	/* From reg: it covers `local`, until the call completes or its
	 * connection is gone.  NULL if nobody has registered the memory. */
	struct weft_memory *memory;
	uint32_t flags; /* enum weft_rma_flag */
};

/* An atomic on one aligned integer. */
struct weft_atomic {
	uint32_t kind; /* enum weft_atomic_op */
	uint32_t width;
	uint64_t operand;
	uint64_t compare;
	void *result; /* gets the old value, `width` bytes, by completion */
	uint64_t remote;
	struct weft_key *key;
	struct weft_op *op;
};

enum weft_log_level {
	WEFT_LOG_WARN,
	WEFT_LOG_INFO,
};

/* The core's services.  The table lasts as long as the process. */
struct weft_host {
	size_t size;

	/* A frame arrived.  Header and payload are needed only for the call.
	 * The header is 8-byte aligned. */
	void (*deliver)(struct weft_peer *peer,
			const struct weft_header *header, const void *payload,
			size_t length);
	/* A posted call ended, with 0 or a negative code. */
	void (*complete)(struct weft_op *op, int status);
	/* The connection is broken.  May be called from any slot, and more than
	 * once; disconnect follows later. */
	void (*fail)(struct weft_peer *peer, int status, const char *why);
	/* A peer dialled us.  Returns NULL to refuse, and then `conn` stays the
	 * transport's to destroy. */
	struct weft_peer *(*accept)(struct weft_route *route,
				    struct weft_conn *conn,
				    const void *greeting, size_t length);

	/* After arm, poll is called when `fd` is readable. */
	int (*watch)(struct weft_route *route, int fd);
	void (*unwatch)(struct weft_route *route, int fd);
	/* Work was started that no watched descriptor will announce: have poll
	 * called even if the application makes no further call.  Cheap. */
	void (*need_poll)(struct weft_route *route);
	/* Have the peer call poll, by a byte on the handshake's socket. */
	void (*doorbell)(struct weft_peer *peer);

	/* Writes to libfabric's log.  No trailing newline. */
	void (*log)(enum weft_log_level level, const char *format, ...)
		__attribute__((format(printf, 2, 3)));

	/* Settings: "verbs_port" is FI_WEFT_VERBS_PORT.  An unset or empty one
	 * leaves *value alone and returns 0.  A bad one returns -FI_EINVAL with
	 * a message in `why`.  Numbers may carry a unit: 64k, 64 MiB. */
	int (*setting_text)(const char *name, char *value, size_t size,
			    char *why);
	int (*setting_number)(const char *name, uint64_t min, uint64_t max,
			      uint64_t *value, char *why);
	int (*setting_switch)(const char *name, int *value, char *why);
	int (*setting_duration)(const char *name, uint64_t *nanoseconds,
				char *why);

	/* The same as deliver for each cell in turn, and cheaper.  Stops before
	 * one whose length does not fit, and returns how many it took. */
	size_t (*deliver_cells)(struct weft_peer *peer,
				const struct weft_cell *cells, size_t count);

	/* Nonzero if the peer is known to have died or disconnected.  It may be
	 * called from any slot. */
	int (*has_hung_up)(struct weft_peer *peer);

	/* Writes into IF_NAMESIZE bytes the network interface by which the
	 * handshake reached the peer: for one on this host, the interface that
	 * other hosts try first.  -FI_ENODEV if there is none. */
	int (*interface)(struct weft_peer *peer, char *name);

	/* The peer's put_data of `length` bytes is visible here. */
	void (*written)(struct weft_peer *peer, uint64_t data, size_t length);
};

struct weft_transport_ops {
	uint32_t abi;  /* WEFT_TRANSPORT_ABI */
	uint32_t size; /* sizeof(struct weft_transport_ops) */

	/* Required. */

	/* Says whether the transport can work here, and fills `info`.  Called
	 * before any other slot, possibly from fi_getinfo and more than once,
	 * so it waits for nobody and keeps nothing open.  -FI_EALREADY means
	 * that the caller is a library that open is starting, and hides Weft
	 * from it. */
	int (*query)(const struct weft_host *host,
		     struct weft_transport_info *info, char *why);
	/* Makes the interface of the endpoint whose weft_location.endpoint is
	 * `endpoint`.  `info` holds query's answer and may be corrected. */
	int (*open)(struct weft_route *route, uint64_t endpoint,
		    struct weft_transport_info *info, struct weft_iface **iface,
		    char *why);
	/* Every connection, key and exposure is gone by now. */
	void (*close)(struct weft_iface *iface);

	/* Both sides prepare, the core swaps their offers, and both connect.
	 * Neither call waits for the peer.  The core sends nothing until both
	 * have connected.  An endpoint reaches itself by connecting with its
	 * own offer.  Check the peer's offer: it may be anything. */
	int (*prepare)(struct weft_iface *iface, struct weft_peer *peer,
		       struct weft_offer *offer, struct weft_conn **conn,
		       char *why);
	int (*connect)(struct weft_conn *conn, const struct weft_offer *offer,
		       char *why);
	/* Destroys a connection in any state, without waiting for the peer.
	 * Its posted calls are dropped, not completed, and their buffers are
	 * not touched again.  The core releases its keys afterwards. */
	void (*disconnect)(struct weft_conn *conn);

	/* Sends a frame, reliably and in order.  Returns WEFT_DONE once the
	 * arguments may be reused, or WEFT_RETRY, which is also the answer
	 * after calling fail. */
	int (*send)(struct weft_conn *conn, const struct weft_header *header,
		    const void *payload, size_t length);
	/* Delivers a bounded batch of frames and completions without blocking.
	 * Returns how many; 0 only if nothing was ready. */
	int (*poll)(struct weft_iface *iface);

	/* Optional: sleeping.  Without it an idle interface is polled on a
	 * timer. */

	/* Returns 0 if a watched descriptor or the doorbell will announce the
	 * next frame or completion, WEFT_RETRY if poll must come first.  Clears
	 * the descriptors.  The next poll cancels it. */
	int (*arm)(struct weft_iface *iface);

	/* Optional: building a frame in place, both or neither. */

	/* Returns room for a payload, or NULL to retry.  *length comes in as
	 * the most wanted, at most max_frame, and may be lowered as far as
	 * `least`. The next call on the interface is commit, with no more than
	 * that. */
	void *(*reserve)(struct weft_conn *conn, size_t least, size_t *length);
	void (*commit)(struct weft_conn *conn, const struct weft_header *header,
		       size_t length);

	/* Optional: memory registration and RMA, all six or none.  Whenever
	 * expose, unpack, put or get fails, frames do the work.  With
	 * WEFT_TRANSPORT_PINS in info.flags, the first two are not needed. */

	/* Lets peers access a range, for one transfer or for a region's life.
	 * Ranges may overlap.  `access` is a set of enum weft_access. */
	int (*expose)(struct weft_iface *iface, void *base, size_t length,
		      unsigned int access, struct weft_memory **memory,
		      struct weft_packed_key *packed, char *why);
	void (*conceal)(struct weft_iface *iface, struct weft_memory *memory);
	int (*unpack)(struct weft_conn *conn, const void *packed, size_t length,
		      struct weft_key **key);
	void (*release)(struct weft_iface *iface, struct weft_key *key);
	/* Complete when the data is visible at the target or, if there is a
	 * flush slot, when the source may be reused. */
	int (*put)(struct weft_conn *conn, const struct weft_rma *rma);
	int (*get)(struct weft_conn *conn, const struct weft_rma *rma);

	/* Optional, with RMA. */

	/* Completes when every put that completed before it is visible. */
	int (*flush)(struct weft_conn *conn, struct weft_op *op);
	/* Completes when it has taken effect at the target. */
	int (*atomic)(struct weft_conn *conn, const struct weft_atomic *atomic);
	/* Overrides info.bulk for one payload about to be received. */
	enum weft_bulk (*plan)(struct weft_conn *conn, size_t length);

	/* Optional: meeting without a socket, both or neither. */

	/* Fills job and rank for the endpoint that `location` names, before
	 * open and without waiting for anybody. */
	int (*locate)(struct weft_location *location, char *why);
	/* Makes a connection that is ready to send.  The other side passes the
	 * greeting to accept ahead of any frame, unless it has dialled us too
	 * or is ourselves: a pair of endpoints has one connection.  If nobody
	 * is there, fail says so later. */
	int (*dial)(struct weft_iface *iface, struct weft_peer *peer,
		    const struct weft_location *location, const void *greeting,
		    size_t length, struct weft_conn **conn, char *why);

	/* Optional, each: what happens to frames and keys when a side leaves.
	 * The core calls none of them before both sides have connected. */

	/* Flags that hold for this connection besides info.flags.  Only
	 * WEFT_TRANSPORT_SOCKET and WEFT_TRANSPORT_PINS count, which are read
	 * once, and WEFT_TRANSPORT_FAR_READER and WEFT_TRANSPORT_ASLEEP, which
	 * are read whenever they matter. */
	uint32_t (*flags)(struct weft_conn *conn);
	/* How many of the last frames would be lost if this process died now;
	 * too many is safe.  Polling must bring it to 0, unless it is SIZE_MAX:
	 * then, and without this slot, sends wait for the peer's reply. */
	size_t (*unsent)(struct weft_conn *conn);
	/* Copies the header of the `index`th frame that the peer has not yet
	 * taken, or returns -FI_ENOENT.  It must work after the peer's death.
	 * Without it, the peer sends acknowledgements. */
	int (*undelivered)(struct weft_conn *conn, size_t index,
			   struct weft_header *header);
	/* With RMA.  Makes the peer's further accesses to the memory fail, with
	 * -FI_ENOKEY for an atomic and without breaking the connection, even if
	 * the peer is stopped.  Other peers' may fail too.  WEFT_DONE once none
	 * can land or succeed, and until then WEFT_RETRY.  conceal follows. */
	int (*revoke)(struct weft_conn *conn, struct weft_memory *memory);

	/* Optional: carrying on over the handshake's socket.  Called after
	 * connect, with a non-blocking stream socket to read and one to write,
	 * which differ only when an endpoint reaches itself.  The core closes
	 * them after disconnect.  At the end of the stream, call fail with
	 * -FI_ECONNRESET.  The doorbell does nothing. */
	int (*adopt)(struct weft_conn *conn, int input, int output, char *why);

	/* Optional: registration for a whole domain, all four or none.  These
	 * calls may overlap each other and any call on an interface. */

	/* `info` holds query's answer and may be corrected.  It may succeed
	 * with *pd NULL, if there is nothing to register memory with. */
	int (*open_pd)(struct weft_transport_info *info, struct weft_pd **pd,
		       char *why);
	/* Every interface and registration is gone by now. */
	void (*close_pd)(struct weft_pd *pd);
	/* Registers memory for every interface of the domain, and packs the key
	 * that unpack takes.  Ranges may overlap.  -FI_ENOMEM means that too
	 * much is pinned: the core ends idle registrations and tries again. */
	int (*reg)(struct weft_pd *pd, const struct weft_reg *reg,
		   struct weft_memory **memory, struct weft_packed_key *packed,
		   char *why);
	void (*dereg)(struct weft_pd *pd, struct weft_memory *memory);

	/* Optional, with those.  Has the NIC copy between registered memory and
	 * any host memory, and waits for it.  It may overlap any call. */
	int (*copy)(struct weft_pd *pd, struct weft_memory *memory,
		    void *registered, void *host, size_t length, int to_host);

	/* Optional, with WEFT_TRANSPORT_ORDERED_PUT.  A put of which the peer's
	 * core learns by `written`, in order with the connection's frames. */
	int (*put_data)(struct weft_conn *conn, const struct weft_rma *rma,
			uint64_t data);

	/* Optional, and only a hint.  A collective waits for the connection's
	 * next frame, which is no part of a stream. */
	void (*expect)(struct weft_conn *conn);

	/* Optional: a ring that the core fills, both or neither.  It is asked
	 * for once, after prepare or dial, and lasts until disconnect.  Frames
	 * for which it has no room go to send, which keeps their order. */
	struct weft_cell_ring *(*ring)(struct weft_conn *conn);
	void (*announce)(struct weft_conn *conn);
};

__attribute__((visibility(
	"default"))) extern const struct weft_transport_ops weft_transport;

#ifdef __cplusplus
}
#endif

#endif

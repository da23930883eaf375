fi_weft(7)

# NAME

fi_weft - the Weft provider for libfabric

# OVERVIEW

Weft offers libfabric's endpoints over interchangeable transports. Matching,
completions and protection are written once, so an application sees the same
capabilities and results on each. It loads in libfabric 1.17 and later.

*shm*
	Shared memory, between processes of one user on one host.

*verbs*
	InfiniBand and RoCE.

*ucx*
	Whatever UCX reaches. From the default list, only its RDMA lanes are used.

*tcp*
	Any host, over the socket of the handshake.

*mpi*
	The other ranks of an MPI job. It is used only when listed.

Two endpoints use the first transport in their order of preference that connects
them. *weft-info*(1) shows which work on a host.

Weft answers *fi_getinfo*(3) only when it is named: by *FI_PROVIDER*, by
*FI_WEFT_TRANSPORT* or *FI_WEFT_PROVIDER_NAME*, or by the provider, fabric or
domain in the hints.

```
export FI_PROVIDER=weft
export FI_PROVIDER_PATH=/usr/local/lib/x86_64-linux-gnu/libfabric  # if needed
fi_info
```

# SUPPORTED FEATURES

*Endpoints*
	*FI_EP_RDM*, *FI_EP_MSG* and *FI_EP_DGRAM*, listed in that order. Scalable
	endpoints are of the first or the last type. All may have shared contexts.
	*FI_EP_DGRAM* has messages only, and drops those that it has no room for.

*Fabrics and domains*
	The fabric is named *weft*. With *verbs* or *ucx* listed there is a domain for
	each RDMA port, named after its device, nearest first. The domain *weft* leaves
	the choice to Weft, and is the only one on a host without such ports.

*Capabilities*
	*FI_MSG*, *FI_TAGGED*, *FI_RMA*, *FI_ATOMIC*, *FI_DIRECTED_RECV*,
	*FI_MULTI_RECV*, *FI_SOURCE*, *FI_RMA_EVENT*, *FI_FENCE*, *FI_NAMED_RX_CTX*,
	*FI_SHARED_AV* and *FI_LOCAL_COMM*; *FI_COLLECTIVE* on *FI_EP_RDM*;
	*FI_SOURCE_ERR*, *FI_TRIGGER* and *FI_AV_USER_ID* only when asked for, and
	*FI_HMEM* only when asked for on a host with a CUDA GPU. *FI_REMOTE_COMM* is offered
	when a listed transport reaches other hosts, or when *FI_PROVIDER* or the
	hints name Weft, because Open MPI demands it even on one host.

*Modes*
	No *mode* or *mr_mode* bit is needed: keys are the caller's 64 bits, and
	remote addresses are offsets. *FI_MR_BASIC* gives virtual addresses and
	provider keys. *FI_MR_HMEM* is taken when it is offered with *FI_HMEM*: then
	device buffers need descriptors, and host traffic keeps its fast paths.
	Other descriptors are optional, and spare an RDMA card a registration.
	*fi_mr_regattr*(3) takes *FI_MR_DMABUF* for memory that is mapped at _base_addr_.

*Ordering*
	*FI_ORDER_SAS* and the four atomic orders, and the other message orders when
	asked for. Completions come in any order.

*Progress and threading*
	*FI_PROGRESS_AUTO* and *FI_THREAD_SAFE*, or whatever is asked for.
	An endpoint that one thread uses takes no mutex at any level.

*Queues and counters*
	Every completion format. Queues grow instead of overflowing. The wait objects
	are *FI_WAIT_FD*, *FI_WAIT_UNSPEC*, *FI_WAIT_YIELD* and *FI_WAIT_MUTEX_COND*,
	which costs a thread.

*Addresses*
	48 opaque bytes, *FI_ADDR_STR*, or *FI_SOCKADDR*, *FI_SOCKADDR_IN* and *FI_SOCKADDR_IN6*.
	A socket address is the default when a node or service is given.
	The node of *fi_getinfo*(3) is a host, or a text such as
	fi_sockaddr_in://192.0.2.1:7471. Both types of address vector work, and may
	have a name.
	*fi_av_insertsvc*(3) takes the text of *fi_av_straddr*(3). That text omits
	an endpoint's secret, so one that has a secret must be the same user's, on
	the same host.

*Cancelling*
	Any operation that still waits, or whose failure is still in the queue,
	completes with *FI_ECANCELED*. If a stopped peer's transport holds the
	buffer, the connection is ended after 2 seconds to free it.

*Extensions*
	Shared and symmetric memory, flushing, statistics, layouts and memory kinds
	are declared in _weft/fi_ext_weft.h_.

# LIMITS

[[ *Attribute*
:[ *Value*
|  inject_size
:  4096
|  iov_limit, rma_iov_limit, mr_iov_limit
:  4
|  cq_data_size, mr_key_size
:  8
|  Bytes in one atomic operation
:  1 MiB
|  max_msg_size of FI_EP_DGRAM
:  4096
|  Private data of a connection
:  256
|  Contexts of a scalable endpoint
:  64 each way
|  Members of a collective
:  16777216
|  Transmit queue size
:  16384 for each peer, or what is asked
|  auth_key_size
:  64

There are no wait sets, poll sets, tagged atomics or multicast.

An endpoint's own address holds a random secret, which a peer must know to
connect. An endpoint with a socket address, server or client, has none:
whoever reaches that address can connect, unless an *auth_key* is set. Traffic is
not encrypted.

# ERRORS

When *fi_getinfo*(3) refuses, *FI_LOG_LEVEL=warn* shows each field at fault, the
value asked and the value offered. A wrong setting is printed on standard error
whatever the log level.

A failed operation gives an error completion, whose text *fi_cq_strerror*(3)
returns.

[[ *Code*
:[ *Cause*
|  FI_ENOKEY
:  No region has the key
|  FI_EACCES
:  Outside the region's bounds, or its or the endpoint's rights
|  FI_EINVAL
:  A misaligned atomic operation
|  FI_EHOSTUNREACH
:  The peer could not be reached
|  FI_EMFILE
:  No descriptor came free for its connection
|  FI_ESHUTDOWN
:  The peer closed its endpoint
|  FI_ECONNRESET
:  The peer died

A later post to a failed peer is accepted and dials again.

Messages that are lost after their sends have completed give an error entry with
a NULL context, and their number in _data_. Its flags are *FI_SEND* alone at the
sender. At the receiver they are *FI_RECV* alone, and it comes before any later
message from that peer. The sender's entry may come 1.5 seconds after a peer has
gone.

Closing an endpoint and exiting wait while receivers make headway, and print what
they lose on standard error.

# RUNTIME PARAMETERS

Sizes may carry a unit, as in 64k or 64 MiB, and so may times, as in 500ms or
2 min. Switches take on, off, yes, no, 1 or 0. An empty variable is an unset one.
*fi_info -e* lists them all. A misspelt one is printed on standard error, with the
nearest real one.

*FI_WEFT_TRANSPORT*
	Transports in order of preference (shm,verbs,ucx,tcp).

*FI_WEFT_TRANSPORT_PATH*
	Folders, separated by colons, that are searched first for libweft-NAME.so.

*FI_WEFT_PROVIDER_NAME*
	Answer under this provider's name, such as tcp or tcp;ofi_rxm, for middleware
	that accepts only some names (weft). It hides libfabric's provider of that name,
	and none is called weft. Any protocol is granted, and the domain is named after
	its network interface. *FI_PROVIDER* must be unset, or list the name.

*FI_WEFT_IFACE*
	The only interfaces or IP addresses on which other hosts reach this one,
	separated by commas (all that are up, the default route's first). *tcp* uses
	those that are listed as rails.

*FI_WEFT_RAILS*
	The most NICs that carry one peer's traffic, from 1 to 8 (4). Long transfers
	are striped over them, and when one fails its traffic moves to the others.

*FI_WEFT_PORT_RANGE*
	The TCP ports on which endpoints listen, such as 50000-50100 (any).

*FI_WEFT_TIMEOUT*
	The time after which a peer that cannot be reached has failed, and for
	which closing waits for a receiver that takes nothing, or a connection for a
	descriptor (30s).

*FI_WEFT_STALL_WARNING*
	Log operations that have waited this long, or 0 for never (10s).

*FI_WEFT_UNEXPECTED_LIMIT*
	Memory of each endpoint for messages that arrive before their receive, and
	again for unread completions of writes with CQ data (64MiB).

*FI_WEFT_BACKLOG_LIMIT*
	Memory of each endpoint for sends that wait for their receive, beyond the
	transmit queue. Past it, a post returns *-FI_ENOBUFS* (6GiB).

*FI_WEFT_ATOMICS*
	With *auto*, a network transport that is listed alone does integer atomics
	itself. With *cpu*, the target's CPU always does (auto).

*FI_WEFT_MR_CACHE_SIZE*
	How much memory of a domain stays registered with RDMA devices for long
	buffers that come without a descriptor. 0 turns the cache off. The default
	is half of the host's memory for each processor, within a quarter of
	*ulimit -l*.

*FI_WEFT_MR_CACHE_MONITOR*
	With *auto*, that cache relies on *userfaultfd*(2) only on kernels without
	guard regions, which discard pages unseen. From Linux 6.13 on it needs a NIC
	with on-demand paging. With *userfaultfd* it relies on that everywhere, which
	is safe if no buffer gets a *MADV_GUARD_INSTALL* between transfers (auto).

*FI_WEFT_SHARE_REGIONS*
	Which regions local peers map, so that RMA and atomics are plain
	instructions. With *off*, only memory from Weft's allocator. With *auto*,
	also shared mappings of files in tmpfs that are sealed against shrinking, or
	that the initiator has mapped itself. With *files*, any in tmpfs: truncating
	one under a region can then raise *SIGBUS* in a peer. With *on*, also private
	memory, which *fi_mr_reg* moves to shared pages if the process has no other
	thread. Until the region closes, *fork*(2) copies those pages at once, and
	*MADV_DONTNEED* does not clear them (auto).

*FI_WEFT_YIELD*
	Let other threads have the core when polling has long found nothing (on).

*FI_WEFT_STATS*
	When an endpoint closes, print a line on standard error for each transport
	that it used, with operations and bytes, native and emulated apart. It ends with
	_host_, _pid_ and _endpoint_, and for a scalable endpoint _context_ (off).

## shm

*FI_WEFT_SHM_BULK*
	How large payloads move: *pool*, through shared memory; *copy*, by
	*process_vm_readv*(2) and *process_vm_writev*(2); or *auto*, by whichever is
	faster (auto).

## verbs

*FI_WEFT_VERBS_DEVICE*, *FI_WEFT_VERBS_PORT*
	The RDMA devices that may be used, separated by commas, and their port, from
	1 (any; the nearest that is active is chosen).

*FI_WEFT_VERBS_GID_INDEX*, *FI_WEFT_VERBS_PKEY_INDEX*
	Indices in the port's tables (RoCE v2 over IPv4 if there is one; the first
	partition of which the port is a full member).

*FI_WEFT_VERBS_MTU*, *FI_WEFT_VERBS_SERVICE_LEVEL*, *FI_WEFT_VERBS_TRAFFIC_CLASS*
	The path's attributes (the port's active MTU; 0; 0).

*FI_WEFT_VERBS_ACK_TIMEOUT*, *FI_WEFT_VERBS_RESENDS*
	A packet is sent again after 4.096 microseconds times 2 to this power, this
	many times (18; 7).

*FI_WEFT_VERBS_TX_DEPTH*, *FI_WEFT_VERBS_TX_BUFFERS*, *FI_WEFT_VERBS_RX_DEPTH*
	Send queue entries for each peer, and the send and receive buffers that an
	endpoint's peers share (63; 64; 256, or 96 if locked memory is limited to
	under 64 MiB).

*FI_WEFT_VERBS_QUEUE_PAIRS*
	The most queue pairs that an endpoint has on one port. Idle connections
	close to make room (896, or fewer on a small device or with little locked
	memory).

*FI_WEFT_VERBS_INLINE*
	The most bytes sent inside a work request (220, or what the device takes).

## ucx

*FI_WEFT_UCX_BULK_MIN*
	The smallest transfer that moves by UCX's rendezvous or RDMA (32KiB on shared
	memory, 64KiB on RDMA, 256KiB on TCP). UCX's own variables are honoured too.

## tcp

*FI_WEFT_TCP_KEEP_BBR*
	Keep the host's BBR congestion control for long transfers to peers within 1 ms,
	which otherwise get Reno (off).

## mpi

*FI_WEFT_MPI_THREADS*
	Ask for MPI_THREAD_MULTIPLE when Weft initialises MPI, so that the application
	may call MPI too (on if the program is linked with MPI).

*FI_WEFT_MPI_WINDOW*, *FI_WEFT_MPI_ATTACHMENTS*
	Use an MPI window for RMA, atomics and large messages, and attach at most this
	many ranges to it (on; 256 on MPICH, otherwise 31).

*FI_WEFT_MPI_CUDA*
	Whether to give CUDA memory to the MPI window, if the library reports CUDA
	support (on, except for Open MPI).

*FI_WEFT_MPI_MIXED_ATOMICS*
	Whether unlike MPI atomics on one word are atomic with each other. If not, all
	are built from compare-and-swap (on for MPICH and Open MPI 4).

# FILES

_libdir_/libfabric/libweft-fi.so
	The provider.

_libdir_/weft/libweft-NAME.so
	The transports. They are found relative to the provider, so an installation
	may be moved.

# SEE ALSO

*fabric*(7), *fi_provider*(7), *fi_getinfo*(3), *fi_info*(1), *weft-info*(1),
*weft-perf*(1)

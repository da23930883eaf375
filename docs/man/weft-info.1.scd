weft-info(1)

# NAME

weft-info - show and test which of Weft's transports work on a host, or between two

# SYNOPSIS

*weft-info* [*--json*] [_transport_]...

*weft-info* *--check* [*--timeout* _seconds_] [*--json*] [_transport_]...

*weft-info* *--listen* [_option_]... [_transport_]...++
*weft-info* *--connect* _host_[:_port_] [_option_]... [_transport_]...

# DESCRIPTION

*weft-info* loads each transport as the provider would, under the same
*FI_WEFT_\** settings, and asks it whether it can work here. Only *--check*,
*--listen* and *--connect* open endpoints. Without operands it shows the shipped
transports and any others that are installed. A wrong setting is reported as the
*problem*, and the transports are still shown.
If the environment does not name Weft, *advice* says how to. *answers_as* is the
name that *FI_WEFT_PROVIDER_NAME* gives it, if any. Misspelt settings are printed on
standard error.
*rdma_ports* are the nearest RDMA ports, the preferred one first.

It looks for the provider in *FI_PROVIDER_PATH*, then relative to its own file,
in an installed or a build tree. Transports are found in
*FI_WEFT_TRANSPORT_PATH*, then beside that provider.

# OPTIONS

*-c*, *--check*
	Also describe the host, and test and time each path. See *CHECKING*.

*-l*, *--listen*
	Wait for one client, try the transports with it, and exit. See *TWO HOSTS*.

*--connect* _host_[:_port_]
	Be that client. _host_ is a name or an IP address. Before a port, an IPv6
	address needs brackets: [2001:db8::1]:5000.

*-p*, *--port* _port_
	The server's TCP port (27594).

*-w*, *--wait* _seconds_
	How long a client calls again while it is refused (10), or a server waits for
	its client (without limit).

*-t*, *--timeout* _seconds_
	How long each path of *--check* may take (60), or each step between two hosts
	(20). If both hosts give one, the shorter holds.

*-j*, *--json*
	Print one JSON object, with the transports in the array *transports*. A
	text that does not apply is *null*. *--check* adds the arrays *settings*,
	*nics*, *gpus* and *paths*.

*-h*, *--help*, *--version*
	Print that and exit.

# FIELDS

*usable*, *reason*, *remedy*
	Whether the transport can work here; if not, why and what to do.

*selected*, *preference*
	Whether *FI_WEFT_TRANSPORT* or its default lets it carry traffic, and its
	place in that list.

*library*, *detail*
	Its file, and the library, version or device that it uses.

*other_hosts*, *auto_progress*, *can_sleep*
	Whether it reaches other hosts, can be served by Weft's service thread,
	and can wake that thread without being polled on a timer.

*max_frame*, *eager_limit*
	The largest payload of one frame, and of a message sent before its receive
	is posted. Neither limits the size of a message.

*large_payloads*
	How longer messages move: as frames, or by the transport's get, put or both.

*native*, *native_atomics*
	What the transport does itself. Weft builds the rest from frames, so
	applications see the same operations on every transport.

# CHECKING

The report begins with the kernel, processor, limit on locked memory, whether
*userfaultfd*(2) is allowed and guard regions exist, the state of every RDMA port,
the GPU driver, and the variables that start with *FI\_*, *UCX\_*, *MLX5\_* or
*CUDA_VISIBLE\_*. Then come
the transports, the usable NICs and the GPUs. A NIC is *offered* if it is on the
fabric that *fi_getinfo*(3) lists, and its *distance* is 10 if it is local.

A path is a transport; for *verbs* and *ucx* it is one port, or all of the nearest
ports _striped_. Each GPU has a path on *shm* and on each port. Operands,
*FI_WEFT_VERBS_DEVICE* and *CUDA_VISIBLE_DEVICES* narrow these down. *mpi* is
skipped, and so are *verbs* and *ucx* without a port.

Two new processes try each path. They meet on loopback and use the same ports, so
nothing is addressed to another host. For that, *FI_WEFT_TRANSPORT*,
*FI_WEFT_IFACE*, *UCX_NET_DEVICES* and *UCX_TLS* are overridden; other settings
hold. The processes are not pinned: use *numactl*(8) to time a NIC from its own
node.

Messages, writes and reads of 1 byte to 1 MiB, or 8 MiB for a GPU on *shm*, are
checked byte for byte. The longest are then timed for about 0.1 s, four at a time,
and checked again.

*result*, *reason*, *log*
	*ok*, *failed* or *skipped*; why, and at which step; and what the processes
	printed.

*latency*
	Half a round trip of 8 bytes, in microseconds.

*registered_message*, *unregistered_write* and so on
	GB/s, from buffers with a descriptor and without. The target of a write or
	read is always registered.

*registered_message_way* and so on
	What the endpoint's statistics say of nine tenths of the timed bytes, or
	*mixed*. Messages are *zero-copy* if they moved by the transport's put or get,
	and *staged* if in frames. Writes and reads are *native* or *emulated*.

*rails*
	The bytes that each NIC of a striped path carried, where Weft did the striping.

# TWO HOSTS

Run *--listen* on one host and *--connect* on the other, each under the settings
that a job would have there. Both print the same verdicts.

The transports of both hosts' *FI_WEFT_TRANSPORT*, or of its default, are each
tried alone. Operands, on either host, are tried in their place. A host tries only
what its own list or operands name. *ucx* without an RDMA device must be named,
and *mpi* is never tried alone. Last, each host uses its whole list, as a job would.

A try is a new process on each host, which sends and receives messages of 8 bytes
to 1 MiB and checks every byte. The client sends first. If that works, two more
processes do the same with the server first, since in a job either may make the
connection. Writes, reads and GPUs are left to *--check*.

*role*, *peer_address*
	Whether this host is the *client* or the *server*, and the other's address.

*client*, *client_version*, *client_list*, and the same for *server*
	Its host name, its release of Weft, and its list of transports.

*joined*
	Whether the transport carried all the messages, according to the route and the
	statistics of both endpoints.

*sent*, *received*
	If so, the bytes that those statistics show on this host.

*cause*, *reason*
	If not, where the cause lies and what it is. *client*, *server* and *both* are
	for a transport that is not installed or listed, lacks a device, cannot open,
	crashes or hangs, and for different wire versions. *between* is for what
	neither host shows alone: a call that is refused or lost, wrong bytes, or a
	transport for one host only.

*job*, *job_reverse*
	The transport that a job takes where the client sends first, and, only if it
	is another, where the server does.

*job_cause*, *job_reason*
	Why a job would fail.

*error*
	Why the hosts did not meet, or parted early. The fields that they did not get
	to are missing. It also goes to standard error, and without *--json* only there.

## Time limits

Loading a transport, opening an endpoint and trading the messages are one step
each. The job's messages get half a step more for each transport after the first.
*FI_WEFT_TIMEOUT* is lowered to half a step, so that Weft gives its own reason in
time. The other host has stalled once it is a step and 2 s late.

With *FI_LOG_LEVEL* set, the end of each try's log goes to standard error.

## The server

It listens at the addresses that *FI_WEFT_IFACE* names, or else at all, in IPv4
and IPv6. The endpoints have other ports, from *FI_WEFT_PORT_RANGE*, and a
firewall must admit those on both hosts.

A caller that does not greet as *weft-info* is told nothing, and one of another
version of that protocol only the version. The server notes each on standard error
and waits on. The first that greets properly is the client: it is not
authenticated. Text from the other host is cut to 1023 bytes, and whatever is not
printable ASCII becomes *?*.

# EXIT STATUS

0 if Weft can be used and so can every transport named, 1 if not, 2 for a wrong
option. With *--check* it is also 1 if a path failed, or none was tried.

Between two hosts it is the same on both: 0 if a job would work and every operand
joined them, and 1 if not. It is 3 if there is no verdict, because the server could
not listen, or the other side did not come, died, stalled or broke the protocol.

# EXAMPLES

```
weft-info verbs
weft-info --check >report.txt
weft-info --json | jq -r '.transports[] | select(.usable).name'

node1$ weft-info --listen
node2$ weft-info --connect node1
```

# SEE ALSO

*fi_weft*(7), *fi_info*(1), *weft-perf*(1)

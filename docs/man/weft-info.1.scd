weft-info(1)

# NAME

weft-info - show and test which of Weft's transports work on this host

# SYNOPSIS

*weft-info* [*--json*] [_transport_]...

*weft-info* *--check* [*--timeout* _seconds_] [*--json*] [_transport_]...

# DESCRIPTION

*weft-info* loads each transport as the provider would, under the same
*FI_WEFT_\** settings, and asks it whether it can work here. Only *--check* opens
endpoints. Without operands it shows the shipped transports and any others that
are installed. A wrong setting is reported as the *problem*, and the transports
are still shown. If the environment does not name Weft, *advice* says how to.
*rdma_ports* are the nearest RDMA ports, the preferred one first.

It looks for the provider in *FI_PROVIDER_PATH*, then relative to its own file,
in an installed or a build tree. Transports are found in
*FI_WEFT_TRANSPORT_PATH*, then beside that provider.

# OPTIONS

*-c*, *--check*
	Also describe the host, and test and time each path. See *CHECKING*.

*-t*, *--timeout* _seconds_
	How long each path may take (60).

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

# EXIT STATUS

0 if Weft can be used and so can every transport named, 1 if not, 2 for a wrong
option. With *--check* it is also 1 if a path failed, or none was tried.

# EXAMPLES

```
weft-info verbs
weft-info --check >report.txt
weft-info --json | jq -r '.transports[] | select(.usable).name'
```

# SEE ALSO

*fi_weft*(7), *fi_info*(1), *weft-perf*(1)

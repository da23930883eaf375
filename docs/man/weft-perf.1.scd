weft-perf(1)

# NAME

weft-perf - measure and compare libfabric providers

# SYNOPSIS

*weft-perf* [_option_]... [_test_]...

*weft-perf* *--listen* _address_ [*--cpus* _list_]++
*weft-perf* *--connect* _address_ [_option_]... [_test_]...

# DESCRIPTION

*weft-perf* times transfers between two pinned processes, which it starts itself
unless it is a client or a server. Every provider runs the same code, on
*FI_EP_RDM* endpoints, and injects where the size allows.
The data is checked after each sample, outside the timed part.

Providers and bare loops take turns, one short sample each. Before and after a
sample the bare latency loop runs: a flag in a fresh cache line each way. Its
time tells the cores' _placement_, which in a virtual machine changes from second
to second: *core* for two threads of one core, *cache* for cores on one cache, or
*apart*. A sample whose two bare times differ by half has no placement.

Sampling goes on until one placement has enough samples of everything, or for
three times as many turns. Each placement with three samples of everything gets
its own rows. If none has, or the processes are on different hosts, one set of
rows marked *mixed* covers all samples.

# TESTS

The default tests are marked with \*, and *all* runs every one. A test that a
provider lacks is skipped with a note, as is one that needs *FI_PROGRESS_AUTO*
of a provider without it. With *--connect*, the tests of messages
have the further bare loop *bare-socket*, which polls a TCP socket with *send*(2)
and *recv*(2).

*latency* \*
	Half a round trip of tagged messages. Bare loop: up to 56 bytes in one cache
	line.

*connected*
	*latency*, in turn with a pair of *FI_EP_MSG* endpoints.

*burst*
	A window of messages, after which the sender makes no libfabric call: the time
	from the last send until the receiver says, over a plain socket, that all
	have come.

*posted*, *peers*
	The same, in turn with a second pair of endpoints that have *--posted*
	receives ahead, each with a tag of its own, or *--peers* idle connected peers.

*rate* \*, *bandwidth* \*, *rotating* \*
	Tagged messages one way, with two windows of receives posted and a credit
	returned for each. *rotating* goes through more memory than the cache holds;
	the others use one buffer. Bare loops: a ring of cache lines for *rate*; from
	4 KiB, *bare-pool* copies 32 KiB chunks through a 1 MiB pool, and in
	*bare-split* each process copies half with *process_vm_readv*(2) or
	*process_vm_writev*(2).

*window*
	The rate of *osu_bw*'s loop. The receiver posts a window of receives, waits for
	all and sends a reply of 4 bytes. The sender sends the window, and waits for its
	completions and then for the reply.

*both-ways*
	The total bandwidth of *osu_bibw*'s loop. Each process posts a window of
	receives, sends a window and waits for both.

*send*
	One tagged message at a time, never injected, until its completion is read. The
	target posts a window of receives beforehand, while the clock stands still.

*put* \*, *get* \*, *fetch-add* \*
	One operation at a time, until its completion is read. A put asks for
	*FI_DELIVERY_COMPLETE*.

*put-spin*
	A whole round trip of 8-byte writes under *FI_PROGRESS_AUTO*. Each process reads
	its write's completion and then spins on its own memory, as OpenSHMEM's wait
	does: it neither calls libfabric nor yields its core.

*put-rate* \*, *put-bandwidth*, *get-bandwidth*
	Two windows in flight. The last put of each waits for delivery. Bare loop for
	the bandwidths: *memcpy*(3).

*threads*
	*put-rate* of one thread, in turn with the total of *--threads* threads in
	five arrangements: *domains*, a domain each; *endpoints*, an endpoint each in
	one domain; *contexts*, a pair of contexts each of one scalable endpoint;
	*shared*, one endpoint; *shared-receiver*, an endpoint each and one at the
	target. *context* is one thread on such a scalable endpoint.

*startup*
	From the first *fi_getinfo*(3) of two fresh processes to the first message
	delivered, with *FI_PROVIDER* set.

*bare*
	The bare latency loop alone.

# OPTIONS

Sizes take k, M and G, as powers of 1024. Times take ns, us, ms, s and min.

*-p*, *--provider* _list_
	Providers, separated by commas. Ratios are to the last. The default is *weft*.
	*FI_PROVIDER* is ignored.

*-c*, *--compare*
	Add the bare loops as rows. The default providers become *weft,shm*.

*-s*, *--sizes* _list_
	Sizes, and ranges that double, such as *8,1k-64M*. Each test has a default.

*--csv*, *--json*
	Print that instead of a table.

*-n*, *--samples* _count_
	Samples wanted of one placement (15).

*--sample-time* _time_, *-i*, *--iterations* _count_
	The length of a sample, as a time (10ms) or in operations.

*--placement* *core*|*cache*|*apart*
	Sample until this placement has enough, for up to thirty times as many turns.

*--placement-limits* _time_,_time_
	The bare latencies that separate the placements (45ns,160ns). The defaults
	suit AMD Zen 3 and 5; on other processors the names may be off, but like is still
	compared with like.

*-w*, *--window* _count_
	Operations in a window (128). A window holds little more than 8 MiB, except
	in *send*, *window* and *both-ways*. For the last two the default is 64, and a
	sample is whole windows unless *--iterations* is given.

*--rewrite*
	Write every byte of a message just before its send, inside the timed part, so
	that the receiver shares no cache line of it. Each message in flight has a
	buffer of its own. It applies to *latency*, *connected*, *posted*, *peers*,
	*rate*, *bandwidth*, *window* and *both-ways*, which then have no rows of bare
	loops. It is an error if none of these is run.

*--rotation* _size_
	The memory that *rotating* goes through at each end: by default four times the
	last cache, within 128 MiB and 1 GiB.

*--posted* _count_, *--peers* _count_, *--threads* _count_
	For the tests of those names (1000, 255, 2).

*--peer-transport* _name_
	Give the idle peers only this Weft transport, to see what a second route
	costs the first.

*--memory* *ordinary*|*weft*
	Take Weft's buffers from its allocator. Other providers keep ordinary memory.

*--passive*
	Ask for *FI_PROGRESS_AUTO*, and let the target of one-sided tests sleep
	instead of polling. That frees its CPU for *threads*.

*--busy* _time_|*never*
	Ask for *FI_PROGRESS_AUTO*, and let the target compute: it spins without
	yielding its core, and reads its completion queue once every _time_ (ms if there
	is no unit), or never. With a _time_, each sample begins just after a read. It
	applies to *send*, *put*, *get*, *fetch-add*, *put-rate*, *put-bandwidth* and
	*get-bandwidth*. It is an error if none of these is run, or with *--passive*.

*--threading* *domain*|*completion*|*endpoint*|*fid*|*safe*
	The threading model to ask for, in every test but *threads*. The default is
	*domain*, for *FI_THREAD_DOMAIN*.

*--cpus* _list_
	The first process's CPU, the second's, and so on in pairs for further threads.
	With too few, the two processes' threads share them. The default is the
	allowed CPUs, one of each core first.

*--listen* _address_, *--connect* _address_
	Serve one client, or be that client, which prints the results. An address is
	_host_, _host_:_port_ or [_host_]:_port_; the default port is 47593. The
	server follows the client's options, except for its own *--cpus*. It does not
	authenticate the client.

*--timeout* _time_
	End with an error when one step, or connecting, takes this long (30s).

# OUTPUT

*median*, *unit*, *samples* (*n* in the table)
	The figure, in ns, ms, M/s (millions) or GB/s (10^9 bytes).

*placement* (*cores*), *bare_ns*
	The placement, and the median half round trip of the bare loop around those
	samples.

*ratio*
	The figure divided by the last provider's.

*added_ns*, *added_ratio* (*added*)
	The time above the bare loop, which counts one way for latency and a round
	trip for put, get and fetch-add; and that divided by the last provider's.

*variant*, *variant_ratio*
	The arrangement in *posted*, *peers*, *connected* and *threads*, and its figure
	divided by the same provider's plain one.

# EXIT STATUS

0 on success, 2 for a wrong command line, and 1 if a provider fails, data is
wrong, a step times out or the other process ends.

# EXAMPLES

```
weft-perf --compare
weft-perf --compare --csv -s 1-64M latency bandwidth rotating
weft-perf -c -p weft --memory weft --passive fetch-add put-bandwidth threads
weft-perf -p weft,shm --rewrite -s 4k-1M latency window both-ways
weft-perf -p weft,tcp --busy 1ms get fetch-add send

node1$ weft-perf --listen node1
node2$ weft-perf --connect node1 -p weft,tcp

FI_WEFT_TRANSPORT=mpi mpirun -n 1 weft-perf --connect localhost : \\
    -n 1 weft-perf --listen localhost
```

# SEE ALSO

*fi_weft*(7), *weft-info*(1), *fi_pingpong*(1)

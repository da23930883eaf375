weft-info(1)

# NAME

weft-info - show which of Weft's transports work on this host

# SYNOPSIS

*weft-info* [*--json*] [_transport_]...

# DESCRIPTION

*weft-info* loads each transport as the provider would, under the same
*FI_WEFT_\** settings, and asks it whether it can work here. It opens no
endpoint. Without operands it shows the shipped transports and any others that
are installed. A wrong setting is reported as the *problem*, and the transports
are still shown. If the environment does not name Weft, *advice* says how to.

It looks for the provider in *FI_PROVIDER_PATH*, then relative to its own file,
in an installed or a build tree. Transports are found in
*FI_WEFT_TRANSPORT_PATH*, then beside that provider.

# OPTIONS

*-j*, *--json*
	Print one JSON object, with the transports in the array *transports*. A
	text that does not apply is *null*.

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

# EXIT STATUS

0 if Weft can be used and so can every transport named, 1 if not, 2 for a wrong
option.

# EXAMPLES

```
weft-info verbs
weft-info --json | jq -r '.transports[] | select(.usable).name'
```

# SEE ALSO

*fi_weft*(7), *fi_info*(1), *weft-perf*(1)

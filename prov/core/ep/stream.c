#include "ep/stream.h"

void weft_stream_bind(struct weft_stream *stream, uint64_t incarnation,
		      uint64_t named)
{
	if (incarnation != (stream->incarnation ?: named))
		*stream = (struct weft_stream){.counts_lost =
						       !stream->incarnation &&
						       stream->counts_lost};
	stream->incarnation = incarnation;
}

struct weft_gap weft_stream_resume(struct weft_stream *stream,
				   const struct weft_wire_resume *resume)
{
	struct weft_gap gap = {0};

	/* Either side may have forgotten the other. */
	if (stream->counts_lost)
		gap.found = resume->sent > resume->acknowledged;
	else if (resume->counts_lost && stream->known &&
		 !stream->closed_cleanly)
		gap.found = true;
	else if (resume->sent > stream->received)
		gap = (struct weft_gap){true, resume->sent - stream->received};
	stream->known = true;
	stream->counts_lost = stream->closed_cleanly = false;
	stream->received = resume->sent;
	stream->ack_sent = resume->acknowledged;
	return gap;
}

struct weft_gap weft_stream_suspend(struct weft_stream *stream,
				    const struct weft_bye *bye)
{
	uint64_t sent = weft_max(bye->sent, stream->received);
	uint64_t missing = sent - stream->received + stream->dropped;

	stream->closed_cleanly = bye->reason != WEFT_BYE_NONE;
	stream->dropped = 0;
	stream->received = sent;
	return (struct weft_gap){missing, missing};
}

void weft_stream_skip(struct weft_stream *stream, uint64_t count)
{
	stream->reported = stream->sent += count;
}

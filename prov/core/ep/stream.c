#include "ep/stream.h"

void weft_stream_bind(struct weft_stream *stream, uint64_t incarnation,
		      uint64_t named)
{
	if (incarnation != (stream->incarnation ?: named))
		*stream = (struct weft_stream){
			.doubtful = !stream->incarnation && stream->doubtful};
	stream->incarnation = incarnation;
}

struct weft_gap weft_stream_resume(struct weft_stream *stream,
				   const struct weft_wire_resume *resume)
{
	struct weft_gap gap = {0};

	/* Either side may have forgotten the other. */
	if (stream->doubtful)
		gap.found = resume->sent > resume->acknowledged;
	else if (resume->doubtful && stream->known && !stream->balanced)
		gap.found = true;
	else if (resume->sent > stream->received)
		gap = (struct weft_gap){true, resume->sent - stream->received};
	stream->known = true;
	stream->doubtful = stream->balanced = false;
	stream->received = resume->sent;
	stream->told = resume->acknowledged;
	return gap;
}

struct weft_gap weft_stream_suspend(struct weft_stream *stream,
				    const struct weft_bye *bye)
{
	uint64_t sent = weft_max(bye->sent, stream->received);
	uint64_t missing = sent - stream->received + stream->dropped;

	stream->balanced = bye->reason != WEFT_BYE_NONE;
	stream->dropped = 0;
	stream->received = sent;
	return (struct weft_gap){missing, missing};
}

void weft_stream_skip(struct weft_stream *stream, uint64_t count)
{
	stream->reported = stream->sent += count;
}

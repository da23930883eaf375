/* A layout from a peer: whatever decodes must stay inside its stated span, and
 * the two ways of walking it must agree. */
#include "memory/layout.h"

enum {
	SIZE_MOST = 1 << 15
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_walk(struct weft_layout *layout, size_t count,
		       const struct weft_shape *shape)
{
	size_t span = (size_t)(shape->high - shape->low),
	       cut = shape->bytes / 3;
	char *memory = malloc(span), *packed = malloc(shape->bytes);
	struct weft_buffer buffer;
	uint64_t adjacent;

	if (!memory || !packed)
		abort();
	for (size_t i = 0; i < span; i++)
		memory[i] = (char)(i % 251);
	if (!weft_buffer_set_layout(&buffer,
				    (void *)((uintptr_t)memory - shape->low),
				    layout, count)) {
		if (weft_buffer_read(&buffer, 0, packed, cut) ||
		    weft_buffer_read(&buffer, cut, packed + cut,
				     shape->bytes - cut) ||
		    weft_buffer_write(&buffer, 0, packed, shape->bytes) ||
		    weft_buffer_finish(&buffer))
			abort();
		for (size_t i = 0; i < shape->bytes; i += 1 + i / 16) {
			int64_t at = weft_shape_locate(shape, layout->table, i,
						       &adjacent);

			if (packed[i] != memory[at - shape->low] || !adjacent)
				abort();
		}
	}
	free(memory);
	free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char why[WEFT_REASON_SIZE];
	struct weft_layout *layout;
	struct weft_shape shape;

	if (!size || weft_layout_decode(data + 1, size - 1, &layout, why))
		return 0;
	if (!weft_layout_shape(layout, data[0], &shape) && shape.bytes &&
	    shape.bytes <= SIZE_MOST && shape.high - shape.low <= SIZE_MOST)
		check_walk(layout, data[0], &shape);
	weft_layout_drop(layout);
	return 0;
}

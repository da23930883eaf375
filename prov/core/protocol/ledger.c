#include "protocol/ledger.h"

enum {
	RECORDS_MAX = 1024
};

struct weft_record {
	struct weft_name name;
	struct weft_stream stream;
	UT_hash_handle hh;
};

static void discard(struct weft_ledger *ledger, struct weft_record *record)
{
	HASH_DEL(ledger->records, record);
	free(record);
}

void weft_ledger_save(struct weft_ledger *ledger, const struct weft_name *name,
		      const struct weft_stream *stream)
{
	struct weft_record *record;

	if (HASH_COUNT(ledger->records) == RECORDS_MAX) {
		discard(ledger, ledger->records);
		ledger->overflowed = true;
	}
	record = malloc(sizeof(*record));
	if (record) {
		*record =
			(struct weft_record){.name = *name, .stream = *stream};
		HASH_ADD(hh, ledger->records, name, sizeof(*name), record);
	}
	if (!record || !record->hh.tbl) {
		free(record);
		ledger->overflowed = true;
	}
}

void weft_ledger_take(struct weft_ledger *ledger, const struct weft_name *name,
		      struct weft_stream *stream)
{
	struct weft_record *record;

	HASH_FIND(hh, ledger->records, name, sizeof(*name), record);
	if (!record) {
		stream->doubtful = ledger->overflowed;
		return;
	}
	*stream = record->stream;
	discard(ledger, record);
}

void weft_ledger_clear(struct weft_ledger *ledger)
{
	struct weft_record *record = ledger->records;

	HASH_CLEAR(hh, ledger->records);
	for (struct weft_record *next; record; record = next) {
		next = record->hh.next;
		free(record);
	}
}

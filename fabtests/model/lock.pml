/*
 * The biased lock of prov/core/base/lock.[ch]: one owner and two seizers.
 *
 * The owner's fast path has no fence, so its stores wait in buffers.  There is
 * one buffer for each variable, and they drain in any order that a release
 * allows, which is weaker than x86.  A load without acquire may be overtaken by
 * later loads.  A seizer may give up waiting, and the kernel may begin to deny
 * membarrier at any time.
 *
 * Each of these takes away something that the lock needs, and must fail:
 *
 *     NO_HEAVY_BARRIER   the seizer does not drain the owner's buffers
 *     NO_RELEASE         the owner leaves with a relaxed store
 *     NO_ACQUIRE         the seizer waits with a relaxed load
 */
#define OWNER_ROUNDS 3
#define SEIZER_ROUNDS 2

bool inside, wanted = true, biased = true, mutex;
byte data; /* what the lock guards: each holder adds one */

/* Only the checks read these. */
byte holders, entries;

/* A store to `inside` carries how many stores to `data` must precede it. */
chan inside_buffer = [2 * OWNER_ROUNDS] of { bool, byte };
chan data_buffer = [OWNER_ROUNDS] of { byte };
byte data_stored, data_drained, data_latest;

#ifdef NO_RELEASE
#define RELEASE 0
#else
#define RELEASE data_stored
#endif
#define DRAINED (empty(inside_buffer) && empty(data_buffer))

active proctype buffers()
{
	bool value;
	byte after;

end:	do
	:: atomic { data_buffer?data; data_drained++ }
	:: atomic {
		nempty(inside_buffer) ->
		inside_buffer?<value, after>;
		if
		:: after <= data_drained -> inside_buffer?inside, _
		:: else
		fi;
		value = false;
		after = 0
	}
	od
}

inline arrive(seen)
{
	holders++;
	assert(holders == 1);
	assert(seen == entries);
	entries++
}

inline owner_works()
{
	atomic {
		data_latest = (len(data_buffer) > 0 -> data_latest : data);
		arrive(data_latest)
	}
	atomic {
		data_latest++;
		data_buffer!data_latest;
		data_stored++;
		holders--
	}
}

active proctype owner()
{
	byte round;

	for (round : 1 .. OWNER_ROUNDS) {
		inside_buffer!true, 0;
		if
		:: !wanted ->
			owner_works();
			inside_buffer!false, RELEASE
		:: else ->
			inside_buffer!false, RELEASE;
			atomic { !mutex -> mutex = true }
			if
			:: biased -> wanted = false
			:: else
			fi;
			owner_works();
			/* Of what unlocking orders, only the data is needed. */
			atomic { empty(data_buffer) -> mutex = false }
		fi
	}
}

active [2] proctype seizer()
{
	byte round, seen;

	for (round : 1 .. SEIZER_ROUNDS) {
		atomic { !mutex -> mutex = true }
		if
		:: wanted -> seen = data
		:: else ->
			wanted = true;
#ifndef NO_HEAVY_BARRIER
			DRAINED;
#endif
			if
			:: biased = true
			:: biased = false
			fi;
#ifdef NO_ACQUIRE
			seen = data;
#endif
			if
			:: !inside
			:: inside -> wanted = false; goto unlock
			fi;
#ifndef NO_ACQUIRE
			seen = data
#endif
		fi;
		atomic { arrive(seen) }
		atomic { data = seen + 1; holders-- }
unlock:		atomic { seen = 0; mutex = false }
	}
}

/*
 * The biased lock of prov/core/base/lock.[ch]: two threads that enter, and may
 * each get the bias, and one that seizes.
 *
 * The fast path has no fence, so its stores wait in buffers.  A thread has one
 * buffer for each variable, and they drain in any order that a release allows,
 * which is weaker than x86.  A load without acquire may be overtaken by later
 * loads.  A seizer may give up waiting.
 *
 * Each of these takes away something that the lock needs, and must fail:
 *
 *     NO_HEAVY_BARRIER   revoking does not drain the owner's buffers
 *     NO_RELEASE         the owner leaves with a relaxed store
 *     NO_ACQUIRE         revoking waits with a relaxed load
 *     ONE_FLAG           the threads share `inside`
 */
#define ROUNDS 3
#define NOBODY 2

byte bias = NOBODY;
bool in_force[3], inside[2], mutex;
byte data; /* what the lock guards: each holder adds one */

/* Only the checks read these. */
byte holders, entries;

/* A store to `inside` carries whether it must follow the store to `data`. */
chan inside_buffer[2] = [2 * ROUNDS] of { bool, bool };
chan data_buffer[2] = [1] of { byte };

#ifdef NO_RELEASE
#define RELEASE false
#else
#define RELEASE true
#endif
#ifdef ONE_FLAG
#define INSIDE(thread) inside[0]
#else
#define INSIDE(thread) inside[thread]
#endif

proctype buffers(byte thread)
{
end:	do
	:: data_buffer[thread]?data
	:: d_step {
		inside_buffer[thread]?[true, false] ->
		inside_buffer[thread]?INSIDE(thread), _
	}
	:: d_step {
		inside_buffer[thread]?[false, false] ->
		inside_buffer[thread]?INSIDE(thread), _
	}
	:: d_step {
		inside_buffer[thread]?[false, true] &&
		len(data_buffer[thread]) == 0 ->
		inside_buffer[thread]?INSIDE(thread), _
	}
	od
}

inline arrive()
{
	holders++;
	assert(holders == 1);
	assert(seen == entries);
	entries++
}

/* Under the mutex.  Leaves in `seen` what a read of the data gives. */
inline revoke(patient)
{
	if
	:: !in_force[bias] -> seen = data
	:: else ->
		in_force[bias] = false;
#ifndef NO_HEAVY_BARRIER
		empty(inside_buffer[bias]) && empty(data_buffer[bias]);
#endif
#ifdef NO_ACQUIRE
		seen = data;
#endif
		if
		:: !INSIDE(bias)
		:: !patient && INSIDE(bias) -> in_force[bias] = true; goto unlock
		fi;
#ifndef NO_ACQUIRE
		seen = data
#endif
	fi
}

proctype enterer(byte self)
{
	byte round, seen;

	for (round : 1 .. ROUNDS) {
		if
		:: bias == self ->
			inside_buffer[self]!true, false;
			if
			:: in_force[self] ->
				atomic {
					empty(data_buffer[self]);
					seen = data;
					arrive()
				}
				atomic { data_buffer[self]!seen + 1; holders-- }
				inside_buffer[self]!false, RELEASE;
				goto left
			:: else -> inside_buffer[self]!false, RELEASE
			fi
		:: else
		fi;
		atomic { !mutex -> mutex = true }
		revoke(true);
		if
		:: in_force[self] = true; bias = self
		:: skip
		fi;
		atomic { arrive() }
		atomic { data = seen + 1; holders-- }
		/* Unlocking is a locked instruction. */
unlock:		atomic { empty(inside_buffer[self]) -> mutex = false }
left:		seen = 0
	}
}

proctype seizer()
{
	byte seen;

	atomic { !mutex -> mutex = true }
	revoke(false);
	atomic { arrive() }
	atomic { data = seen + 1; holders-- }
unlock:	atomic { seen = 0; mutex = false }
}

init
{
	atomic {
		run buffers(0);
		run buffers(1);
		run enterer(0);
		run enterer(1);
		run seizer()
	}
}

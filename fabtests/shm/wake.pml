/*
 * Parking and sleeping, as in prov/shm/wake.c: one sender and one receiver,
 * which parks the ring, drops the fence and sleeps whenever the code may.
 * A lost wake-up leaves the receiver stuck, which is an invalid end state.
 * Waking a sender for room is the same protocol without the parking.
 *
 * Each variable has its own store buffer, and they drain in any order, which is
 * weaker than x86.  A fence waits for its own side's buffers, and membarrier
 * for both sides'.  Waiting out a denied membarrier has the same effect.
 *
 * Each of these takes away something that the protocol needs, and must fail:
 *
 *     NO_MEMBARRIER       the receiver only fences, though the sender does not
 *     NO_SENDER_FENCE     the sender ignores the request to fence
 *     NO_RECEIVER_FENCE   the receiver does not fence
 *     NO_RECHECK          the receiver parks without a second look
 *     ONE_SLEEP_NUMBER    every sleep has the same number
 */
#define FRAMES 3
#define FENCE 1
#define PARKED 2

/* Shared memory, and the socket. */
byte published, state = FENCE, sleep_seq;
bool ready_bit, doorbell;

chan published_buffer = [FRAMES] of { byte };
chan state_buffer = [2] of { byte };
chan sleep_buffer = [2] of { byte };

/* The sender's own: the sleep that it has just read, and the last that it rang. */
byte seen, rung;

/* The receiver's own. */
byte received, own_state = FENCE, sleeps;
bool sleeping, relaxed, parked;

active proctype buffers()
{
end:	do
	:: published_buffer?published
	:: state_buffer?state
	:: sleep_buffer?sleep_seq
	od
}

active proctype sender()
{
	byte frame;

	for (frame : 1 .. FRAMES) {
		published_buffer!frame;
		if
		:: state & FENCE ->
#ifndef NO_SENDER_FENCE
			empty(published_buffer);
#endif
			if
			:: state & PARKED ->
				atomic { empty(published_buffer) -> ready_bit = true }
			:: else
			fi;
			seen = sleep_seq;
			atomic {
				if
				:: seen && seen != rung ->
					rung = seen;
					doorbell = true
				:: else
				fi;
				seen = 0
			}
		:: else
		fi
	}
}

inline set_state(value)
{
	if
	:: own_state != (value) ->
		atomic { state_buffer!(value); own_state = (value) }
	:: else
	fi
}

inline demand(more)
{
	relaxed = !(own_state & FENCE);
	set_state(own_state | FENCE | more)
}

inline barrier()
{
#ifndef NO_MEMBARRIER
	if
	:: relaxed -> empty(state_buffer) && empty(sleep_buffer);
		empty(published_buffer)
	:: else
	fi;
#endif
#ifndef NO_RECEIVER_FENCE
	empty(state_buffer) && empty(sleep_buffer);
#endif
	relaxed = false
}

#define NEWS (published > received)

inline poll()
{
	if
	:: ready_bit ->
		ready_bit = false;
		if
		:: parked && NEWS -> parked = false; set_state(FENCE)
		:: else
		fi
	:: else
	fi;
	if
	:: sleeping -> atomic { sleep_buffer!0; sleeping = false }
	:: else
	fi;
	if
	:: !parked && NEWS -> received++
	:: else
	fi
}

inline park()
{
	demand(PARKED);
	barrier();
	if
#ifndef NO_RECHECK
	:: NEWS -> set_state(FENCE)
	:: else -> parked = true
#else
	:: parked = true
#endif
	fi
}

/* Numbers are reused only when the sender can no longer hold one. */
inline next_sleep()
{
#ifdef ONE_SLEEP_NUMBER
	sleeps = 1
#else
	sleeps = 1;
	do
	:: sleeps == rung || sleeps == seen || sleeps == sleep_seq ||
	   sleep_buffer??[eval(sleeps)] -> sleeps++
	:: else -> break
	od
#endif
}

inline arm_and_sleep()
{
	if
	:: !parked -> demand(0)
	:: else
	fi;
	atomic {
		nfull(sleep_buffer) ->
		next_sleep();
		sleep_buffer!sleeps;
		sleeps = 0;
		sleeping = true
	}
	barrier();
	if
	:: ready_bit
	:: else ->
		if
		:: !parked && NEWS
		:: else -> atomic { doorbell -> doorbell = false }
		fi
	fi
}

active proctype receiver()
{
	do
	:: received == FRAMES -> break
	:: else ->
		if
		:: !parked -> set_state(0)
		:: !parked -> park()
		:: true -> arm_and_sleep(); poll()
		:: true -> poll()
		fi
	od
}

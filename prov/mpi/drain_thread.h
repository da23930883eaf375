/*
 * While a process has no open endpoint, nobody polls.  The drain thread then
 * reads the stream, so that a dial is refused at once and the last sends leave.
 */
#ifndef WEFT_MPI_DRAIN_THREAD_H
#define WEFT_MPI_DRAIN_THREAD_H

/* All need the world's lock.  There is such a thread only if MPI allows a
 * thread.
 */
void drain_thread_start(void);
/* MPI has become usable: starts a thread that was wanted before. */
void drain_thread_resume(void);
void drain_thread_dismiss(void);

#endif

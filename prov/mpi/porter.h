/*
 * While a process has no open endpoint, nobody polls.  The porter then reads
 * the stream, so that a dial is refused at once and the last sends leave.
 */
#ifndef WEFT_MPI_PORTER_H
#define WEFT_MPI_PORTER_H

/* All need the world's lock.  There is a porter only if MPI allows a thread.
 */
void porter_start(void);
/* MPI has become usable: starts a porter that was wanted before. */
void porter_resume(void);
void porter_dismiss(void);

#endif

/*
 * While a process has no open endpoint, nobody polls.  The porter then reads
 * the stream, so that a dial is refused at once and the last sends leave.
 */
#ifndef WEFT_MPI_PORTER_H
#define WEFT_MPI_PORTER_H

/* Both need the world's lock.  There is a porter only if MPI allows a thread.
 */
void porter_start(void);
void porter_dismiss(void);

#endif

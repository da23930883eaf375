/*
 * A test program is a set of TEST()s linked with this library, which supplies
 * main().  Every process of a case runs its body, and job_rank tells them
 * apart.  Whatever the harness opens or allocates is released when the case
 * ends.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include "buffer.h"
#include "connection.h"
#include "event.h"
#include "group.h"
#include "job.h"
#include "node.h"
#include "op.h"
#include "stats.h"
#include "test.h"

#endif

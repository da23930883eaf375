/* Two processes as two hosts, joined by a wire that can fail. */
#ifndef FAULTS_WIRE_H
#define FAULTS_WIRE_H

#include "scene.h"

/* The FI_WEFT_TIMEOUT of wire_start.  TCP probes in whole seconds. */
#define WIRE_TIMEOUT 2.0

/* These are collective.  The case is skipped unless it runs over TCP. */
void wire_lay(void);
struct scene wire_start(void);
void wire_cut(void);
void wire_mend(void);

/* What this process sends queues up in its kernel. */
void wire_slow_down(void);

#endif

/* The command line. */
#ifndef WEFT_INFO_OPTIONS_H
#define WEFT_INFO_OPTIONS_H

#include "dial.h"

enum mode {
	SHOW,
	CHECK_HOST,
	SERVER,
	CLIENT
};

enum {
	/* Below those that the kernel hands out, which may be taken. */
	DEFAULT_PORT = 27594,
	SECONDS_MAX = 86400,
};

struct options {
	enum mode mode;
	bool json;
	unsigned int timeout, wait; /* in seconds, or 0 if not given */
	struct host_port server;    /* the server itself has only the port */
	char **transports;	    /* the operands, and then NULL */
};

/* Ends the program if they are wrong, or ask only for help. */
struct options options_parse(int argc, char **argv);

#endif

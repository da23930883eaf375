#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pair.h"

static const char usage[] =
	"Usage: weft-info [--json] [TRANSPORT]...\n"
	"       weft-info --check [OPTION]... [TRANSPORT]...\n"
	"       weft-info --listen [OPTION]... [TRANSPORT]...\n"
	"       weft-info --connect HOST[:PORT] [OPTION]... [TRANSPORT]...\n"
	"Show whether Weft's transports are usable here, their limits, and\n"
	"what they do natively. Fails if Weft's settings are wrong or a named\n"
	"transport is not usable.\n"
	"\n"
	"  -c, --check            also test and time each NIC and GPU between\n"
	"                         two processes of this host\n"
	"  -l, --listen           wait for one client, and report which\n"
	"                         transports join the two hosts, or why not\n"
	"      --connect HOST     be that client\n"
	"  -p, --port PORT        the server's (27594)\n"
	"  -w, --wait SECONDS     for the other to start (client 10, server\n"
	"                         without limit)\n"
	"  -t, --timeout SECONDS  for each path of --check (60), or each step\n"
	"                         between two hosts (20)\n"
	"  -j, --json             print one JSON object\n";

static void set_mode(struct options *options, enum mode mode)
{
	if (options->mode != SHOW && options->mode != mode)
		errx(EXIT_USAGE,
		     "--check, --listen and --connect exclude each other");
	options->mode = mode;
}

static void set_port(struct options *options, unsigned int port)
{
	if (options->server.port && options->server.port != port)
		errx(EXIT_USAGE, "the port is given as both %u and %u",
		     options->server.port, port);
	options->server.port = port;
}

static void set_server(struct options *options, const char *text)
{
	unsigned int port = options->server.port;
	char why[DIAL_REASON_SIZE];

	if (*options->server.host)
		errx(EXIT_USAGE, "--connect is given twice");
	if (*text == '-')
		errx(EXIT_USAGE, "--connect takes a host, not '%s'", text);
	if (!host_port_parse(text, &options->server, why))
		errx(EXIT_USAGE, "--connect: %s", why);
	if (port)
		set_port(options, port);
}

static void take_option(struct options *options, int key)
{
	switch (key) {
	case 'c':
		set_mode(options, CHECK_HOST);
		break;
	case 'l':
		set_mode(options, SERVER);
		break;
	case 'C':
		set_mode(options, CLIENT);
		set_server(options, optarg);
		break;
	case 'p':
		set_port(options, parse_number("port", optarg, 65535));
		break;
	case 'w':
		options->wait = parse_number("wait", optarg, SECONDS_MAX);
		break;
	case 't':
		options->timeout = parse_number("timeout", optarg, SECONDS_MAX);
		break;
	case 'j':
		options->json = true;
		break;
	default:
		fputs(key == 'v' ? "weft-info " WEFT_VERSION "\n" : usage,
		      key == '?' ? stderr : stdout);
		exit(key == '?' ? EXIT_USAGE : EXIT_SUCCESS);
	}
}

/* weft-perf's --listen takes an address, which here would pass for a name. */
static void refuse_addresses(char **operands)
{
	for (; *operands; operands++)
		if (strpbrk(*operands, ".:"))
			errx(EXIT_USAGE,
			     "'%s' is not a transport: --connect names the "
			     "server, and FI_WEFT_IFACE and --port say where "
			     "that listens",
			     *operands);
}

struct options options_parse(int argc, char **argv)
{
	static const struct option known[] = {
		{"check", no_argument, NULL, 'c'},
		{"listen", no_argument, NULL, 'l'},
		{"connect", required_argument, NULL, 'C'},
		{"port", required_argument, NULL, 'p'},
		{"wait", required_argument, NULL, 'w'},
		{"timeout", required_argument, NULL, 't'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'v'},
		{0},
	};
	struct options options = {0};
	int key;

	while ((key = getopt_long(argc, argv, "clp:w:t:jh", known, NULL)) != -1)
		take_option(&options, key);
	options.transports = argv + optind;
	if (options.mode == SERVER || options.mode == CLIENT)
		refuse_addresses(options.transports);
	else if (options.server.port || options.wait)
		errx(EXIT_USAGE,
		     "--port and --wait need --listen or --connect");
	if (!options.server.port)
		options.server.port = DEFAULT_PORT;
	return options;
}

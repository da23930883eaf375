#include "link.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cm/network.h"
#include "pair.h"

static char printable(char byte)
{
	if (byte == '\t' || byte == '\n')
		return ' ';
	return byte >= ' ' && byte <= '~' ? byte : '?';
}

void copy_printable(char *to, size_t size, const char *text)
{
	for (; *text && size > 1; size--)
		*to++ = printable(*text++);
	*to = '\0';
}

const char *ip_text(const struct in6_addr *ip, char *text)
{
	int family = weft_ip_family(ip);

	return inet_ntop(family, &ip->s6_addr[family == AF_INET ? 12 : 0], text,
			 WEFT_IP_TEXT);
}

void link_open(struct link *link, int fd)
{
	struct in6_addr ip;
	const int on = 1;

	*link = (struct link){.fd = fd, .address = "an unknown address"};
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (weft_socket_ip(fd, false, &ip))
		ip_text(&ip, link->address);
}

void link_close(struct link *link)
{
	close(link->fd);
	link->fd = -1;
}

void link_reject(struct link *link)
{
	if (!*link->fault)
		weft_explain(link->fault, 0,
			     "does not speak weft-info's protocol");
}

static void lose(struct link *link, int error)
{
	if (!error || error == EPIPE || error == ECONNRESET)
		weft_explain(link->fault, 0, "hung up");
	else
		weft_explain(link->fault, 0, "is cut off: %s", strerror(error));
}

/* The two take turns, so a socket's buffer has room for a line. */
void link_send(struct link *link, const char *word, const char *const *fields)
{
	char line[LINK_LINE_SIZE];
	size_t length;
	ssize_t sent;

	if (*link->fault)
		return;
	copy_printable(line, sizeof(line), word);
	for (length = strlen(line); *fields && length < sizeof(line) - 1;
	     fields++) {
		line[length++] = '\t';
		copy_printable(line + length, sizeof(line) - length, *fields);
		length += strlen(line + length);
	}
	line[length++] = '\n';
	sent = send(link->fd, line, length, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (sent < 0 && errno != EAGAIN)
		lose(link, errno);
	else if (sent != (ssize_t)length)
		weft_explain(link->fault, 0, "has stopped reading");
}

/* Returns whether the line is whole.  The next one stays in the socket. */
static bool read_line(struct link *link)
{
	while (!*link->fault) {
		char byte;
		ssize_t got = recv(link->fd, &byte, 1, MSG_DONTWAIT);

		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			return false;
		if (got <= 0) {
			lose(link, got ? errno : 0);
		} else if (byte == '\n') {
			link->line[link->length] = '\0';
			link->length = 0;
			return true;
		} else if (link->length == sizeof(link->line) - 1) {
			link_reject(link);
		} else {
			link->line[link->length++] =
				byte == '\t' ? byte : printable(byte);
		}
	}
	return false;
}

bool link_poll(struct link *link, const char *word, size_t count)
{
	char *rest = link->line;
	size_t found = 0;

	if (!read_line(link))
		return false;
	if (strcmp(strsep(&rest, "\t"), word) != 0)
		link_reject(link);
	while (rest && found < count)
		link->fields[found++] = strsep(&rest, "\t");
	if (rest || found < count)
		link_reject(link);
	return !*link->fault;
}

bool link_receive(struct link *link, const char *word, size_t count,
		  unsigned int timeout)
{
	struct pollfd readable = {.fd = link->fd, .events = POLLIN};
	double deadline = seconds() + timeout;

	while (!link_poll(link, word, count)) {
		double left = deadline - seconds();

		if (*link->fault)
			return false;
		if (left > 0)
			poll(&readable, 1, (int)(left * 1e3) + 1);
		else
			weft_explain(link->fault, 0,
				     "did not answer within %u s", timeout);
	}
	return true;
}

unsigned int link_number(struct link *link, size_t field, unsigned int most)
{
	const char *text = link->fields[field];
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (isdigit((unsigned char)*text) && !*end && number <= most)
		return (unsigned int)number;
	link_reject(link);
	return 0;
}

#include "cm/uri.h"

#include <stdio.h>
#include <sys/epoll.h>

#include "base/fork.h"
#include "base/log.h"
#include "cm/cm_sock.h"
#include "cm/network.h"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static uint64_t query_value(const char *text, const char *key, int base)
{
	const char *found = strstr(text, key);

	return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

static const char scheme[] = "weft://";

static bool parse_bytes(const char *text, struct weft_name *name)
{
	uint8_t *bytes = (uint8_t *)name;

	if (!starts_with(text, scheme))
		return false;
	text += strlen(scheme);
	if (strspn(text, "0123456789abcdefABCDEF") != 2 * sizeof(*name) ||
	    text[2 * sizeof(*name)])
		return false;
	for (size_t i = 0; i < sizeof(*name); i++, text += 2)
		bytes[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'},
					    NULL, 16);
	return name->version == WEFT_NAME_VERSION;
}

size_t weft_uri_export(const struct weft_name *name, char *text)
{
	if (name->by_service)
		return strlen(weft_name_print(FI_SOCKADDR, name, text)) + 1;
	snprintf(text, WEFT_NAME_TEXT, "%s", scheme);
	for (size_t i = 0; i < sizeof(*name); i++)
		weft_append(text, WEFT_NAME_TEXT, "%02x",
			    ((const uint8_t *)name)[i]);
	return strlen(text) + 1;
}

size_t weft_uri_import(const char *text, size_t size, struct weft_name *name)
{
	size_t length = strnlen(text, weft_min(size, WEFT_URI_SIZE));
	char copy[WEFT_URI_SIZE + 1], why[WEFT_REASON_SIZE];
	struct weft_uri uri;

	snprintf(copy, sizeof(copy), "%.*s", (int)length, text);
	if (!weft_uri_parse(copy, &uri))
		return 0;
	*name = uri.whole;
	if (!uri.is_whole &&
	    (uri.endpoint || weft_name_resolve(uri.node, uri.service, AF_UNSPEC,
					       false, name, why)))
		return 0;
	return length + 1;
}

bool weft_uri_parse(const char *text, struct weft_uri *uri)
{
	char *host, *path, *end;

	uri->is_whole = text && parse_bytes(text, &uri->whole);
	if (uri->is_whole) {
		uri->node = uri->service = NULL;
		uri->endpoint = uri->whole.endpoint;
		return true;
	}
	if (!weft_is_uri(text) ||
	    !(starts_with(text, "fi_sockaddr") || starts_with(text, "weft:")) ||
	    snprintf(uri->text, WEFT_URI_SIZE, "%s", text) >= WEFT_URI_SIZE)
		return false;
	path = strstr(uri->text, "://") + 3;
	path[strcspn(path, "?")] = '\0';
	host = strsep(&path, "/");
	uri->endpoint = path ? strtoull(path, &end, 16) : 0;
	if (path && (!uri->endpoint || *end))
		return false;
	uri->whole = (struct weft_name){.version = WEFT_NAME_VERSION,
					.endpoint = uri->endpoint};
	weft_name_set_job(&uri->whole, query_value(text, "&job=", 16),
			  (uint32_t)query_value(text, "?rank=", 10));
	uri->is_whole = uri->whole.job;
	end = host;
	if (*host == '[') {
		end = strchr(++host, ']');
		if (!end)
			return false;
		*end++ = '\0';
	}
	strsep(&end, ":");
	uri->node = *host ? host : NULL;
	uri->service = end && *end ? end : NULL;
	return true;
}

static int await_name(struct weft_cm_sock *sock, uint64_t timeout,
		      struct weft_name *name, char *why)
{
	uint64_t deadline = weft_now() + timeout;
	struct epoll_event event;
	int ret;

	weft_cm_sock_send_text(sock, WEFT_CM_WHO, "");
	while ((ret = weft_cm_sock_read(sock, why)) == -FI_EAGAIN) {
		if (weft_now() > deadline)
			return weft_explain(
				why, -FI_ETIMEDOUT,
				"the endpoint did not give its name "
				"within FI_WEFT_TIMEOUT");
		epoll_wait(sock->epoll_fd, &event, 1, 10);
	}
	if (ret)
		return ret;
	if (sock->msg.type != WEFT_CM_NAME || sock->msg.length != sizeof(*name))
		return weft_explain(why, -FI_EACCES,
				    "the endpoint did not give its name");
	memcpy(name, sock->body, sizeof(*name));
	return 0;
}

int weft_name_ask(uint64_t endpoint, uint64_t timeout, struct weft_name *name,
		  char *why)
{
	int fd = weft_connect_unix(&(struct weft_name){.endpoint = endpoint});
	struct weft_cm_sock *sock;
	int epoll_fd, pid, ret;

	if (fd < 0 || !weft_unix_is_ours(fd, &pid)) {
		weft_fd_close(fd);
		return weft_explain(
			why, -FI_EADDRNOTAVAIL,
			"the text leaves out the endpoint's secret, and no "
			"such endpoint of this user is on this host to ask: "
			"pass the bytes of fi_getname, or name the endpoint by "
			"node and service");
	}
	epoll_fd = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	sock = weft_cm_sock_new(fd, epoll_fd, WEFT_SOCK_HELLO_SENT);
	ret = sock ? await_name(sock, timeout, name, why)
		   : weft_explain_errno(why, "ask an endpoint for its name");
	if (sock)
		weft_cm_sock_free(sock);
	weft_fd_close(epoll_fd);
	return ret;
}

/* Installing Weft changes nothing for a program that does not name it. */
#include <stdlib.h>
#include <string.h>

#include "ask.h"

/* libfabric reads FI_PROVIDER once, and then goes on asking only Weft. */
static void name_nothing(void)
{
	GRANTED(NULL);
	unsetenv("FI_PROVIDER");
	unsetenv("FI_WEFT_TRANSPORT");
}

TEST(naming, is_needed_and_the_log_says_how, 1)
{
	static const char *const others[] = {"", "^tcp", "^weft",
					     "tcp,weftless"};

	name_nothing();
	REFUSED("FI_PROVIDER=weft", NULL);
	REFUSED("FI_PROVIDER=weft", WITH(caps, FI_TAGGED));
	setenv("FI_WEFT_TRANSPORT", " ", 1);
	setenv("FI_WEFT_TIMEOUT", "5s", 1);
	for (size_t i = 0; i < COUNT_OF(others); i++) {
		setenv("FI_PROVIDER", others[i], 1);
		REFUSED("only when it is named", NULL);
	}
}

TEST(naming, by_the_environment, 1)
{
	name_nothing();
	setenv("FI_PROVIDER", "tcp,Weft", 1);
	GRANTED(NULL);
	unsetenv("FI_PROVIDER");
	setenv("FI_WEFT_TRANSPORT", "shm", 1);
	GRANTED(NULL);
}

TEST(naming, by_the_hints, 1)
{
	struct node *node = OPEN(.caps = FI_MSG);

	name_nothing();
	GRANTED(WITH(fabric_attr->prov_name, strdup("weft")));
	GRANTED(WITH(fabric_attr->name, strdup("weft")));
	GRANTED(WITH(domain_attr->name, strdup("weft")));
	GRANTED(WITH(fabric_attr->fabric, node->fabric));
	GRANTED(WITH(domain_attr->domain, node->domain));
	exercise(GRANTED(node->info));
}

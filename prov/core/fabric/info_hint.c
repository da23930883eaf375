/* Saying why a hint is refused: the application sees only -FI_ENODATA. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "fabric/info.h"

enum {
	TEXT_SIZE = 512
};

bool weft_hint_refuse(const char *field, const char *asked, const char *offered)
{
	weft_warn("cannot offer %s: asked %s, offered %s", field, asked,
		  offered);
	return false;
}

bool weft_hint_limit(const char *field, size_t asked, size_t offered)
{
	char asked_text[TEXT_SIZE], offered_text[TEXT_SIZE];

	if (asked <= offered)
		return true;
	snprintf(asked_text, TEXT_SIZE, "%zu", asked);
	snprintf(offered_text, TEXT_SIZE, "at most %zu", offered);
	return weft_hint_refuse(field, asked_text, offered_text);
}

bool weft_hint_name(const char *field, const char *asked)
{
	return !asked || !strcasecmp(asked, WEFT_NAME) ||
	       weft_hint_refuse(field, asked, WEFT_NAME);
}

/* With the number, since libfabric leaves out the bits that it cannot name. */
static const char *print_bits(char *text, enum fi_type type, uint64_t bits)
{
	fi_tostr_r(text, TEXT_SIZE, &bits, type);
	weft_append(text, TEXT_SIZE, *text ? " (0x%" PRIx64 ")" : "0x%" PRIx64,
		    bits);
	return text;
}

bool weft_hint_bits(const char *field, enum fi_type type, uint64_t asked,
		    uint64_t offered)
{
	char asked_text[TEXT_SIZE], offered_text[TEXT_SIZE];

	return !(asked & ~offered) ||
	       weft_hint_refuse(field,
				print_bits(asked_text, type, asked & ~offered),
				print_bits(offered_text, type, offered));
}

bool weft_hint_refuse_value(const char *field, enum fi_type type,
			    unsigned int asked, const char *offered)
{
	char text[TEXT_SIZE];

	fi_tostr_r(text, sizeof(text), &asked, type);
	weft_append(text, sizeof(text), " (%u)", asked);
	return weft_hint_refuse(field, text, offered);
}

bool weft_hint_ep_type(enum fi_ep_type asked)
{
	return asked == FI_EP_UNSPEC || asked == FI_EP_RDM ||
	       asked == FI_EP_MSG || asked == FI_EP_DGRAM ||
	       weft_hint_refuse_value("ep_attr->type", FI_TYPE_EP_TYPE, asked,
				      "FI_EP_RDM, FI_EP_MSG or FI_EP_DGRAM");
}

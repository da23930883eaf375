/* Offers that hold one for each rail, and which rails of two sides pair up. */
#include "rail/layer.h"

void rail_offer_start(struct weft_offer *offer, uint64_t token, bool alone)
{
	const struct rail_offer head = {
		.magic = RAIL_OFFER_MAGIC, .token = token, .alone = alone};

	memcpy(offer->data, &head, sizeof(head));
	offer->length = sizeof(head);
}

bool rail_offer_add(struct weft_offer *offer,
		    const struct weft_rail_label *label, size_t index,
		    const struct weft_offer *inner)
{
	struct rail_offer head;

	if (inner->length > sizeof(offer->data) - offer->length)
		return false;
	memcpy(&head, offer->data, sizeof(head));
	head.rails[head.count].label = *label;
	head.rails[head.count].index = (uint32_t)index;
	head.rails[head.count++].length = (uint32_t)inner->length;
	memcpy(offer->data, &head, sizeof(head));
	memcpy(offer->data + offer->length, inner->data, inner->length);
	offer->length += inner->length;
	return true;
}

static bool locate_data(const struct weft_offer *offer,
			struct rail_offers *offers)
{
	const struct rail_offer *head = &offers->head;
	size_t at = sizeof(*head);

	if (!head->count || head->count > WEFT_RAILS_MAX)
		return false;
	for (size_t i = 0; i < head->count; i++) {
		if (head->rails[i].index >= WEFT_RAILS_MAX ||
		    (i && head->rails[i].index <= head->rails[i - 1].index) ||
		    head->rails[i].length > offer->length - at)
			return false;
		offers->data[i] = offer->data + at;
		at += head->rails[i].length;
	}
	return at == offer->length;
}

int rail_offer_parse(const struct weft_offer *offer, struct rail_offers *offers,
		     char *why)
{
	struct rail_offer *head = &offers->head;

	*offers = (struct rail_offers){0};
	if (offer->length >= sizeof(*head))
		memcpy(head, offer->data, sizeof(*head));
	if (head->magic == RAIL_OFFER_MAGIC)
		return locate_data(offer, offers)
			       ? 0
			       : weft_explain(why, -FI_EINVAL,
					      "the peer's list of rails is "
					      "malformed");
	/* It is the inner transport's own. */
	*head = (struct rail_offer){.count = 1, .alone = true};
	head->rails[0].length = (uint32_t)offer->length;
	offers->data[0] = offer->data;
	return 0;
}

void rail_offer_extract(const struct rail_offers *offers, size_t place,
			struct weft_offer *inner)
{
	inner->length = offers->head.rails[place].length;
	memmove(inner->data, offers->data[place], inner->length);
}

static unsigned int common_bits(const uint8_t *a, const uint8_t *b, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (a[i] != b[i])
			return 8 * i + __builtin_clz(a[i] ^ b[i]) - 24;
	return 8 * size;
}

/* The likeliest to share a network have the longest common prefix, then the
 * same name, then the first places.  Two pairs tie only if they have no rail in
 * common, so it does not matter which side is asking. */
static unsigned int affinity(const struct weft_rail_label *a, size_t a_place,
			     const struct weft_rail_label *b, size_t b_place)
{
	unsigned int score =
		common_bits(a->address, b->address, sizeof(a->address));

	score = score << 1 | !strncmp(a->name, b->name, sizeof(a->name));
	score = score << 8 | (WEFT_RAILS_MAX - weft_max(a_place, b_place));
	return score << 8 | (WEFT_RAILS_MAX - weft_min(a_place, b_place));
}

void rail_pair(const struct weft_rail_label *ours, size_t our_count,
	       const struct weft_rail_label *theirs, size_t their_count,
	       int *partner)
{
	size_t pairs = weft_min(our_count, their_count);
	bool taken[WEFT_RAILS_MAX] = {false};

	for (size_t i = 0; i < our_count; i++)
		partner[i] = -1;
	for (size_t n = 0; n < pairs; n++) {
		size_t our_best = 0, their_best = 0;
		unsigned int best = 0;

		for (size_t k = 0; k < our_count * their_count; k++) {
			size_t i = k / their_count, j = k % their_count;
			unsigned int score =
				affinity(&ours[i], i, &theirs[j], j);

			if (partner[i] >= 0 || taken[j] || score <= best)
				continue;
			best = score;
			our_best = i;
			their_best = j;
		}
		partner[our_best] = (int)their_best;
		taken[their_best] = true;
	}
}

static const struct weft_rail_label *label_of(const struct weft_route *route)
{
	return &route->set->pds->all[route->index].label;
}

void weft_rails_label_offer(const struct weft_route *route,
			    struct weft_offer *offer)
{
	struct weft_offer inner;

	/* A socket has found its way already. */
	if (route->ops.adopt)
		return;
	inner = *offer;
	rail_offer_start(offer, 0, true);
	if (!rail_offer_add(offer, label_of(route), 0, &inner))
		*offer = inner;
}

int weft_rails_narrow_offer(const struct weft_route *route,
			    struct weft_offer *offer, int *rail, char *why)
{
	struct weft_rail_label theirs[WEFT_RAILS_MAX];
	struct rail_offers offers;
	int place = 0, ret = rail_offer_parse(offer, &offers, why);

	if (ret)
		return ret;
	for (size_t i = 0; i < offers.head.count; i++)
		theirs[i] = offers.head.rails[i].label;
	if (!route->ops.adopt)
		rail_pair(label_of(route), 1, theirs, offers.head.count,
			  &place);
	*rail = offers.head.alone || route->ops.adopt
			? -1
			: (int)offers.head.rails[place].index;
	rail_offer_extract(&offers, (size_t)place, offer);
	return 0;
}

bool weft_rails_find_key(int rail, const void **packed, size_t *length)
{
	const char *at = *packed;
	size_t left = *length;

	for (int i = 0; left >= sizeof(rail_key_length); i++) {
		rail_key_length size;

		memcpy(&size, at, sizeof(size));
		at += sizeof(size);
		left -= sizeof(size);
		if (size > left)
			break;
		if (i == rail) {
			*packed = at;
			*length = size;
			return size;
		}
		at += size;
		left -= size;
	}
	return false;
}

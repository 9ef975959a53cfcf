#include "jail/net/refusal.h"

#include <string.h>

static const char causes[REFUSED_CAUSE_COUNT][56] = {
    [REFUSED_NO_RULE] = "no rule allows it",
    [REFUSED_DENIED] = "a deny rule matches",
    [REFUSED_NOT_PUBLIC] = "no rule names the private or local address",
    [REFUSED_UNREADABLE] = "the request does not show which host it is for",
    [REFUSED_BY_PROXY] = "the upstream proxy did not connect it",
};

bool refusal_is_valid(const Refusal *refusal) {
    size_t length = strnlen(refusal->host.text, sizeof refusal->host.text);
    Name name;
    Address address;
    return refusal->cause < REFUSED_CAUSE_COUNT && length < sizeof refusal->host.text &&
           (name_parse(refusal->host.text, length, &name) ||
            address_parse(refusal->host.text, length, &address));
}

Endpoint refusal_remedy(const Refusal *refusal) {
    if (refusal->cause == REFUSED_NOT_PUBLIC)
        return endpoint_text(address_text(&refusal->address).text, refusal->port);
    return refusal->cause == REFUSED_NO_RULE ? endpoint_text(refusal->host.text, refusal->port)
                                             : (Endpoint){0};
}

void refusal_describe(Buffer *out, const Refusal *refusal) {
    buffer_printf(out, "refused %s: %s", endpoint_text(refusal->host.text, refusal->port).text,
                  causes[refusal->cause]);
    if (refusal->cause == REFUSED_NOT_PUBLIC)
        buffer_printf(out, " %s", address_text(&refusal->address).text);
}

bool refusals_add(Refusals *list, const Refusal *refusal) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].port == refusal->port &&
            strcmp(list->items[i].host.text, refusal->host.text) == 0)
            return false;
    if (list->count == MAX_REFUSALS) {
        list->overflowed = true;
        return false;
    }
    list->items = xrealloc(list->items, (list->count + 1) * sizeof *list->items);
    list->items[list->count++] = *refusal;
    return true;
}

void refusals_free(Refusals *list) {
    free(list->items);
    *list = (Refusals){0};
}

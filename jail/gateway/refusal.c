#include "jail/gateway/refusal.h"

#include <string.h>

static const char causes[FIRST_CAP][56] = {
    [REFUSED_NO_RULE] = "no rule allows it",
    [REFUSED_DENIED] = "a deny rule matches",
    [REFUSED_NOT_PUBLIC] = "no rule names the private or local address",
    [REFUSED_UNREADABLE] = "the request does not show which host it is for",
    [REFUSED_BY_PROXY] = "the upstream proxy did not connect it",
};

static const struct {
    char unit[48], effect[64];
} caps[REFUSED_CAUSE_COUNT] = {
    [CAP_CONNECTIONS] = {"connections at once", "further ones were reset"},
    [CAP_DNS_QUERIES] = {"unanswered DNS queries", "further ones failed"},
    [CAP_DNS_CONNECTIONS] = {"DNS connections over TCP", "further ones were closed"},
    [CAP_LOOKUPS] = {"names being looked up at once", "further look-ups failed"},
    [CAP_NAMES] = {"remembered names", "connections to a forgotten name's address failed"},
    [CAP_ADDRESSES] = {"addresses for one name", "none answered, and no others were tried"},
};

bool refusal_is_valid(const Refusal *refusal) {
    if (refusal->cause >= FIRST_CAP)
        return refusal->cause < REFUSED_CAUSE_COUNT && refusal->cap && !refusal->host.text[0];
    size_t length = strnlen(refusal->host.text, sizeof refusal->host.text);
    Name name;
    Address address;
    return length < sizeof refusal->host.text &&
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
    if (refusal->cause >= FIRST_CAP) {
        buffer_printf(out, "the network gateway reached its cap of %u %s; %s", refusal->cap,
                      caps[refusal->cause].unit, caps[refusal->cause].effect);
        return;
    }
    buffer_printf(out, "refused %s: %s", endpoint_text(refusal->host.text, refusal->port).text,
                  causes[refusal->cause]);
    if (refusal->cause == REFUSED_NOT_PUBLIC)
        buffer_printf(out, " %s", address_text(&refusal->address).text);
}

bool refusals_add(Refusals *list, const Refusal *refusal) {
    if (refusal->cause >= FIRST_CAP) {
        bool is_new = !list->caps[refusal->cause];
        list->caps[refusal->cause] = refusal->cap;
        return is_new;
    }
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

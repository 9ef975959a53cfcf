#include "jail/config/address.h"

#include <arpa/inet.h>
#include <string.h>

enum { MAX_LABEL = 63 };

Address address_from_ipv4(const void *four_bytes) {
    Address address = IPV4(0, 0, 0, 0);
    memcpy(address.bytes + IPV4_OFFSET, four_bytes, 4);
    return address;
}

bool address_parse(const char *text, size_t length, Address *address) {
    AddressText copy = {0};
    if (length >= sizeof copy.text || memchr(text, '\0', length))
        return false;
    memcpy(copy.text, text, length);
    struct in_addr ipv4;
    if (inet_pton(AF_INET, copy.text, &ipv4) != 1)
        return inet_pton(AF_INET6, copy.text, address->bytes) == 1;
    *address = address_from_ipv4(&ipv4);
    return true;
}

AddressText address_text(const Address *address) {
    AddressText out = {0};
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof out.text);
    return out;
}

bool address_is_ipv4(const Address *address) {
    static const Address any = IPV4(0, 0, 0, 0);
    return memcmp(address->bytes, any.bytes, IPV4_OFFSET) == 0;
}

bool address_equal(const Address *left, const Address *right) {
    return memcmp(left->bytes, right->bytes, sizeof left->bytes) == 0;
}

bool range_holds(const Range *range, const Address *address) {
    size_t whole = range->prefix / 8;
    unsigned rest = range->prefix % 8;
    if (address_is_ipv4(&range->base) != address_is_ipv4(address) ||
        memcmp(range->base.bytes, address->bytes, whole) != 0)
        return false;
    return !rest || (range->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

// Whether a label is a decimal or hex number. Resolvers and proxies read a name that ends in one as
// an IPv4 address.
static bool is_number(const char *label) {
    if (label[0] == '0' && label[1] == 'x')
        return !label[2 + strspn(label + 2, "0123456789abcdef")];
    return !label[strspn(label, "0123456789")];
}

bool name_parse(const char *text, size_t length, Name *name) {
    if (length && text[length - 1] == '.')
        length--;
    if (length >= sizeof name->text)
        return false;
    size_t label = 0; // the offset of the current label
    for (size_t i = 0; i < length; i++) {
        char letter = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        if (letter == '.' && i > label)
            label = i + 1;
        else if (!letter || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-_", letter) ||
                 i - label >= MAX_LABEL)
            return false;
        name->text[i] = letter;
    }
    name->text[length] = '\0';
    return !is_number(name->text + label); // this refuses an empty last label too
}

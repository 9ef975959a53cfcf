// IP addresses, ranges and host names as values. Nothing here looks at the host.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, so that both spellings are one value.
typedef struct {
    uint8_t bytes[16];
} Address;

enum { ADDRESS_BITS = 128, IPV4_OFFSET = 12, IPV4_PREFIX = 96 };
#define IPV4(a, b, c, d)                                                                           \
    {                                                                                              \
        { [10] = 0xff, 0xff, a, b, c, d }                                                          \
    }

typedef struct {
    Address base;
    uint8_t prefix; // of all 128 bits
} Range;

typedef struct {
    char text[48];
} AddressText;

// Takes only the standard forms: "0x7f.1" and "2130706433" are neither addresses nor names.
bool address_parse(const char *text, size_t length, Address *address);
AddressText address_text(const Address *address);
Address address_from_ipv4(const void *four_bytes);
bool address_is_ipv4(const Address *address);
bool address_equal(const Address *left, const Address *right);
// No IPv6 range holds an IPv4 address.
bool range_holds(const Range *range, const Address *address);

// A host name in lower case, without a last dot.
typedef struct {
    char text[254];
} Name;

bool name_parse(const char *text, size_t length, Name *name);

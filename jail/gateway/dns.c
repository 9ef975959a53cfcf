#include "jail/gateway/dns.h"

#include <string.h>

enum { HEADER_SIZE = 12, MAX_LABEL = 63, MAX_NAME = 255, CLASS_INTERNET = 1, TTL_SECONDS = 60 };
enum { IS_REPLY = 0x80, OPCODE = 0x78, RECURSION_DESIRED = 0x01, RECURSION_AVAILABLE = 0x80 };

static uint16_t read_u16(const uint8_t *data) {
    return (uint16_t)(data[0] << 8 | data[1]);
}

// The length of the labels at `data` with their final zero, or 0. A question has nothing before it
// for a compression pointer to refer to.
static size_t measure_name(const uint8_t *data, size_t length) {
    for (size_t at = 0; at < length && at < MAX_NAME && data[at] <= MAX_LABEL; at += data[at] + 1U)
        if (!data[at])
            return at + 1;
    return 0;
}

static bool read_name(const uint8_t *labels, Name *name) {
    char text[MAX_NAME];
    size_t length = 0;
    for (; labels[0]; labels += labels[0] + 1) {
        if (memchr(labels + 1, '.', labels[0]))
            return false;
        memcpy(text + length, labels + 1, labels[0]);
        length += labels[0];
        text[length++] = '.';
    }
    return name_parse(text, length, name);
}

DnsCode dns_parse_query(const uint8_t *data, size_t length, DnsQuery *query) {
    if (length < HEADER_SIZE || data[2] & IS_REPLY)
        return DNS_IGNORE;
    *query = (DnsQuery){.echo_length = HEADER_SIZE};
    memcpy(query->echo, data, HEADER_SIZE);
    if (data[2] & OPCODE)
        return DNS_NOT_IMPLEMENTED;
    size_t name_size = measure_name(data + HEADER_SIZE, length - HEADER_SIZE);
    size_t end = HEADER_SIZE + name_size + 4;
    if (read_u16(data + 4) != 1 || !name_size || end > length)
        return DNS_MALFORMED;
    memcpy(query->echo, data, end);
    query->echo_length = end;
    query->type = read_u16(data + end - 4);
    if (read_u16(data + end - 2) != CLASS_INTERNET)
        return DNS_NOT_IMPLEMENTED;
    return read_name(data + HEADER_SIZE, &query->name) ? DNS_OK : DNS_NO_SUCH_NAME;
}

size_t dns_write_reply(const DnsQuery *query, DnsCode code, const Address *answer,
                       uint8_t out[static DNS_MAX_REPLY]) {
    // A pointer to the question's name, then the type, class, TTL and the length of the address.
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A,  0, CLASS_INTERNET,
                                     0,    0,           0, TTL_SECONDS, 0, 4};
    size_t length = query->echo_length;
    memcpy(out, query->echo, length);
    out[2] = IS_REPLY | (out[2] & (OPCODE | RECURSION_DESIRED));
    out[3] = (uint8_t)(RECURSION_AVAILABLE | code);
    memset(out + 4, 0, HEADER_SIZE - 4);
    out[5] = length > HEADER_SIZE;
    if (!answer)
        return length;
    out[7] = 1;
    memcpy(out + length, record, sizeof record);
    memcpy(out + length + sizeof record, answer->bytes + IPV4_OFFSET, 4);
    return length + sizeof record + 4;
}

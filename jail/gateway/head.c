#include "jail/gateway/head.h"

#include "jail/base/macros.h"

#include <string.h>

bool head_add_host(Head *head, const char *text, size_t length) {
    if (head->host_count == COUNT(head->hosts))
        return false;
    Name *host = &head->hosts[head->host_count];
    Address address;
    if (address_parse(text, length, &address))
        memcpy(host->text, address_text(&address).text, sizeof(AddressText));
    else if (!name_parse(text, length, host))
        return false;
    head->host_count++;
    return true;
}

Head head_parse(const uint8_t *data, size_t length) {
    Head head = {.state = HEAD_UNDECIDED};
    if (!length)
        return head;
    if (length > HEAD_MAX_SIZE)
        length = HEAD_MAX_SIZE;
    // The two cannot be confused: TLS starts with a control character, and HTTP does not.
    head.state = head_parse_tls(data, length, &head);
    if (head.state == HEAD_COMPLETE && !head.host_count)
        head.state = head_parse_http((const char *)data, length, &head);
    if (head.state == HEAD_INCOMPLETE && length == HEAD_MAX_SIZE)
        head.state = HEAD_MALFORMED;
    return head;
}

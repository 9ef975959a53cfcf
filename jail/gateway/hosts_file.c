// Searches the text of a hosts file. c-ares cannot do it for us: it opens the file for each
// look-up, and the confined gateway cannot open files.
#include "jail/gateway/resolver.h"

#include <ctype.h>
#include <string.h>

// Moves `*at` to the next word before `end`, and returns its length.
static size_t find_word(const char **at, const char *end) {
    while (*at < end && isspace((unsigned char)**at))
        (*at)++;
    size_t length = 0;
    while (*at + length < end && !isspace((unsigned char)(*at)[length]))
        length++;
    return length;
}

static void search_line(const char *at, const char *end, const char *name, Addresses *found) {
    size_t address_length = find_word(&at, end), wanted = strlen(name);
    const char *address_at = at;
    at += address_length;
    for (size_t length; (length = find_word(&at, end)); at += length) {
        Address address;
        if (length - (at[length - 1] == '.') == wanted && strncasecmp(at, name, wanted) == 0 &&
            address_parse(address_at, address_length, &address))
            addresses_add(found, &address);
    }
}

void hosts_file_find(const char *text, size_t length, const char *name, Addresses *found) {
    for (size_t start = 0; start < length;) {
        const char *line = text + start;
        const char *newline = memchr(line, '\n', length - start);
        size_t size = newline ? (size_t)(newline - line) : length - start;
        const char *comment = memchr(line, '#', size);
        search_line(line, comment ? comment : line + size, name, found);
        start += size + 1;
    }
}

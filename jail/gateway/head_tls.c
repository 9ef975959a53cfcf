// The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3).
#include "jail/gateway/head.h"

#include "jail/base/buffer.h"

enum { CHANGE_CIPHER_SPEC = 20, ALERT = 21, HANDSHAKE = 22, APPLICATION_DATA = 23 };
enum { RECORD_HEADER = 5, MESSAGE_HEADER = 4, CLIENT_HELLO = 1, VERSION_AND_RANDOM = 34 };
enum { SERVER_NAME = 0, HOST_NAME = 0 };

// Reading past the end gives nothing, and sets `failed`.
typedef struct {
    const uint8_t *at;
    size_t left;
    bool failed;
} Reader;

static Reader take(Reader *reader, size_t size) {
    if (reader->failed || size > reader->left) {
        *reader = (Reader){.failed = true};
        return *reader;
    }
    Reader part = {.at = reader->at, .left = size};
    reader->at += size;
    reader->left -= size;
    return part;
}

static size_t take_number(Reader *reader, size_t width) {
    Reader digits = take(reader, width);
    size_t value = 0;
    for (size_t i = 0; i < digits.left; i++)
        value = value << 8 | digits.at[i];
    return value;
}

static Reader take_vector(Reader *reader, size_t width) {
    return take(reader, take_number(reader, width));
}

static bool read_server_name(Reader extension, Head *head) {
    Reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    Reader name = take_vector(&list, 2);
    return !name.failed && type == HOST_NAME && !list.left && !extension.left &&
           !head->host_count && head_add_host(head, (const char *)name.at, name.left);
}

static bool read_hello(Reader hello, Head *head) {
    take(&hello, VERSION_AND_RANDOM);
    take_vector(&hello, 1); // the session
    take_vector(&hello, 2); // cipher suites
    take_vector(&hello, 1); // compression methods
    if (!hello.left)
        return !hello.failed;
    Reader extensions = take_vector(&hello, 2);
    while (extensions.left) {
        size_t type = take_number(&extensions, 2);
        Reader extension = take_vector(&extensions, 2);
        if (type == SERVER_NAME && !read_server_name(extension, head))
            return false;
    }
    return !extensions.failed && !hello.left;
}

// As lenient as some servers, which accept any low version in the first record, and skip an alert
// before the ClientHello.
static bool starts_as_tls(const uint8_t *data) {
    enum { MAJOR_VERSION = 3, LOW_VERSIONS = 0x10, ALERT_SIZE = 2 };
    unsigned size = (unsigned)data[3] << 8 | data[4];
    if (data[1] == MAJOR_VERSION)
        return true;
    return data[1] < LOW_VERSIONS && ((data[0] == ALERT && size == ALERT_SIZE) ||
                                      (data[0] == HANDSHAKE && size && data[5] == CLIENT_HELLO));
}

// The hello may be cut into any number of records.
static HeadState read_records(Reader records, Head *head) {
    AUTO_BUFFER Buffer joined = {0};
    for (;;) {
        size_t type = take_number(&records, 1);
        if (!records.failed && type != HANDSHAKE)
            return HEAD_MALFORMED;
        take(&records, 2);
        Reader fragment = take_vector(&records, 2);
        if (fragment.failed)
            return HEAD_INCOMPLETE;
        if (!fragment.left)
            return HEAD_MALFORMED;
        buffer_add(&joined, fragment.at, fragment.left);
        Reader message = {.at = (const uint8_t *)joined.data, .left = joined.length};
        if (take_number(&message, 1) != CLIENT_HELLO)
            return HEAD_MALFORMED;
        Reader hello = take_vector(&message, MESSAGE_HEADER - 1);
        if (!hello.failed)
            return read_hello(hello, head) ? HEAD_COMPLETE : HEAD_MALFORMED;
    }
}

HeadState head_parse_tls(const uint8_t *data, size_t length, Head *head) {
    if (length && (data[0] < CHANGE_CIPHER_SPEC || data[0] > APPLICATION_DATA))
        return HEAD_COMPLETE;
    if (length <= RECORD_HEADER)
        return HEAD_UNDECIDED;
    return starts_as_tls(data) ? read_records((Reader){.at = data, .left = length}, head)
                               : HEAD_COMPLETE;
}

#include "jail/gateway/proxy.h"

#include <string.h>

static void add_base64(Buffer *out, const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0, length = strlen(text); at < length; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < length ? (uint8_t)text[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            buffer_add(out, at + i <= length ? &digits[group >> (18 - 6 * i) & 63] : "=", 1);
    }
}

void proxy_write_request(Buffer *out, const Proxy *proxy, const char *host, uint16_t port) {
    Endpoint target = endpoint_text(host, port);
    buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target.text, target.text);
    if (proxy->credentials) {
        buffer_add_text(out, "Proxy-Authorization: Basic ");
        add_base64(out, proxy->credentials);
        buffer_add_text(out, "\r\n");
    }
    buffer_add_text(out, "\r\n");
}

static int read_status(const char *data, size_t length) {
    static const char form[] = "HTTP/1.# ###";
    int status = 0;
    for (size_t i = 0; form[i]; i++) {
        if (i == length)
            return 0;
        if (form[i] == '#' ? data[i] < '0' || data[i] > '9' : data[i] != form[i])
            return -1;
        status = form[i] == '#' ? status * 10 + (data[i] - '0') : 0;
    }
    return status ? status : -1;
}

int proxy_parse_reply(const char *data, size_t length, size_t *used) {
    int status = read_status(data, length);
    if (status <= 0)
        return status;
    for (size_t i = 2; i < length; i++) {
        if (data[i] == '\n' && data[i - 1 - (data[i - 1] == '\r')] == '\n') {
            *used = i + 1;
            return status;
        }
    }
    return length < PROXY_MAX_REPLY ? 0 : -1;
}

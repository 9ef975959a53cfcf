// One HTTP request with its redirects, through libcurl. The rules on where credentials may go and
// where plain HTTP is allowed are all here.
#pragma once

#include "jail/image/helper/blobs.h"
#include "jail/image/helper/trust.h"

#include <curl/curl.h>
#include <stdatomic.h>

// What all connections of a pull share.
typedef struct {
    const char *server; // the registry's HOST[:PORT]
    Trust trust;
    bool plain_http;
    long stall_seconds;
    atomic_bool needs_bundle; // a server's authority was not in the hashed folder
    atomic_bool cancelled;
} Network;

// For one thread. `Connection connection = {&network}` is ready.
typedef struct {
    Network *network;
    CURL *curl;
    _Atomic uint64_t *progress; // kept equal to the writer's count, unless NULL
} Connection;

typedef struct {
    const char *url, *accept;
    // These two go to the scheme, host and port of `url` alone.
    const char *authorization;
    const char *form; // makes it a POST
    // Takes the body of a success, and is resumed if it has bytes. Without it, see Response.
    BlobWriter *writer;
} Request;

typedef struct {
    long status;    // 0 if there was no answer
    Buffer body;    // at most MANIFEST_MAX_SIZE
    bool elsewhere; // a redirect led away from the request's scheme, host and port
    char host[256]; // that answered
    long retry_after;
    // After a failure:
    bool transient;   // another try may succeed
    bool unreachable; // no connection was made
    bool not_tls;     // the server does not speak TLS
} Response;

// Succeeds with any status but a redirect. The caller frees the response, also after a failure.
int http_send(Connection *connection, const Request *request, Response *response, Error *err)
    MUST_CHECK;
// The last response's `index`th header of that name, or NULL.
const char *http_header(Connection *connection, const char *name, size_t index);
// Describes an unwanted status, with the server's text unless that repeats one of `secrets`.
void http_describe(const Response *response, const char *const *secrets, size_t count, Error *err);
bool http_is_loopback(const char *server);

void response_free(Response *response);
#define AUTO_RESPONSE CLEANUP(response_free)
void connection_close(Connection *connection);

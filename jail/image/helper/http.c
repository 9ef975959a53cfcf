// Sends requests. Redirects are followed here and not by libcurl, so that each hop is judged before
// anything is sent. No message holds a URL: a redirect's often carries a signature.
#include "jail/image/helper/http.h"

#include "jail/image/helper/credentials.h"
#include "jail/image/helper/manifest.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_REDIRECTS = 10, MAX_ERROR_BODY = 1 << 16, RECEIVE_BUFFER = 1 << 18 };

typedef struct {
    char host[256];
    long port;
    bool tls;
} Origin;

typedef struct {
    Connection *connection;
    const Request *request;
    Response *response;
    Error *err;
    bool began;   // the first bytes of a blob have arrived
    bool failed;  // `err` says why the body was refused
    bool cut_off; // a long error page was abandoned, which is no failure
} Transfer;

static bool parse_origin(const char *url, Origin *origin) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool valid = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
                 !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                 !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
                 (!strcmp(scheme, "https") || !strcmp(scheme, "http")) &&
                 strlen(host) < sizeof origin->host;
    if (valid) {
        *origin = (Origin){.port = strtol(port, NULL, 10), .tls = !strcmp(scheme, "https")};
        memcpy(origin->host, host, strlen(host) + 1);
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return valid;
}

static bool same_origin(const Origin *a, const Origin *b) {
    return a->tls == b->tls && a->port == b->port && !strcasecmp(a->host, b->host);
}

static Origin origin_of_server(const char *server) {
    AUTO_BUFFER Buffer url = {0};
    Origin origin = {0};
    buffer_printf(&url, "https://%s/", server);
    (void)parse_origin(url.data, &origin);
    return origin;
}

// By the name alone: what DNS says of another name can be forged. libcurl asks none for localhost.
static bool is_loopback(const Origin *origin) {
    struct in_addr address;
    if (inet_pton(AF_INET, origin->host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return !strcasecmp(origin->host, "localhost") || !strcmp(origin->host, "[::1]");
}

bool http_is_loopback(const char *server) {
    Origin origin = origin_of_server(server);
    return is_loopback(&origin);
}

const char *http_header(Connection *connection, const char *name, size_t index) {
    struct curl_header *header;
    CURLHcode code = curl_easy_header(connection->curl, name, index, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : NULL;
}

// A server may ignore the range and send all of the blob.
static int begin_blob(Transfer *transfer, long status) {
    BlobWriter *writer = transfer->request->writer;
    if (status == 200)
        return blob_writer_restart(writer, transfer->err);
    char expected[32];
    const char *range = http_header(transfer->connection, "Content-Range", 0);
    int length = snprintf(expected, sizeof expected, "bytes %" PRIu64 "-", writer->written);
    if (range && !strncmp(range, expected, (size_t)length))
        return 0;
    return fail(transfer->err, EBADMSG, "%s sent the wrong part of %s", transfer->response->host,
                writer->blob.digest.text);
}

static int take(Transfer *transfer, const char *data, size_t size) {
    BlobWriter *writer = transfer->request->writer;
    Response *response = transfer->response;
    long status = 0;
    curl_easy_getinfo(transfer->connection->curl, CURLINFO_RESPONSE_CODE, &status);
    if (writer && (status == 200 || status == 206)) {
        if (!transfer->began && begin_blob(transfer, status) < 0)
            return -1;
        transfer->began = true;
        if (transfer->connection->progress)
            *transfer->connection->progress = writer->written + size;
        return blob_writer_add(writer, data, size, transfer->err);
    }
    if (response->body.length + size > (status == 200 ? MANIFEST_MAX_SIZE : MAX_ERROR_BODY)) {
        transfer->cut_off = status != 200;
        return fail(transfer->err, EFBIG, "the answer of %s is larger than %d MiB", response->host,
                    MANIFEST_MAX_SIZE >> 20);
    }
    buffer_add(&response->body, data, size);
    return 0;
}

static size_t on_data(char *data, size_t size, size_t count, void *owner) {
    Transfer *transfer = owner;
    transfer->failed = take(transfer, data, size * count) < 0;
    return transfer->failed ? 0 : size * count;
}

static int on_tick(void *owner, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return ((Network *)owner)->cancelled;
}

// Parsing the system's bundle costs more than a small pull, and OpenSSL reads only what it needs of
// the hashed folder. So the bundle is added once a server could not be verified without it.
static void set_certificates(CURL *curl, const Network *network, bool with_bundle,
                             const Origin *origin) {
    const Trust *trust = &network->trust;
    const Buffer *pem = with_bundle ? &trust->all : &trust->own;
    struct curl_blob blob = {pem->data, pem->length, CURL_BLOB_NOCOPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, pem->length ? &blob : NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, trust->folder);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, trust->bundle);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, trust->folder);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (!strcasecmp(origin->host, origin_of_server(network->server).host)) {
        curl_easy_setopt(curl, CURLOPT_SSLCERT, trust->client_certificate);
        curl_easy_setopt(curl, CURLOPT_SSLKEY, trust->client_key);
    }
}

static void set_transport(CURL *curl, Network *network, const Origin *origin) {
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, origin->tls ? "https" : "http");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "stockade/" STOCKADE_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, network->stall_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, network->stall_seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, network);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    // libcurl reads the proxy variables itself, except HTTP_PROXY in capitals, which Docker reads.
    if (is_loopback(origin))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    else if (!origin->tls && !variable("http_proxy"))
        curl_easy_setopt(curl, CURLOPT_PROXY, variable("HTTP_PROXY"));
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *start,
                                     const char *value) {
    if (!value)
        return headers;
    AUTO_BUFFER Buffer line = {.secret = true};
    buffer_add_text(&line, start);
    buffer_add_text(&line, value);
    struct curl_slist *longer = curl_slist_append(headers, line.data);
    return longer ? longer : headers;
}

static int fail_transport(CURLcode code, const char *detail, const Origin *origin,
                          Transfer *transfer) {
    Response *response = transfer->response;
    long tunnel = 0;
    curl_easy_getinfo(transfer->connection->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    response->unreachable = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                            code == CURLE_COULDNT_RESOLVE_PROXY;
    response->not_tls = code == CURLE_SSL_CONNECT_ERROR &&
                        (strstr(detail, "wrong version") || strstr(detail, "packet length too"));
    response->transient =
        response->unreachable || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
        code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
        code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM || code == CURLE_SSL_CONNECT_ERROR;
    if (response->not_tls || strstr(detail, " alert ") || (tunnel >= 300 && tunnel < 500))
        response->transient = false;
    // libcurl quotes a proxy's URL that it cannot use, with the password.
    if (strstr(detail, "Unsupported proxy"))
        detail = "a proxy variable holds a URL that cannot be used";
    else if (!*detail || strchr(detail, '@'))
        detail = curl_easy_strerror(code);
    error_set(transfer->err, EIO, "%s:%ld: %s", origin->host, origin->port, detail);
    if (response->not_tls)
        error_suffix(transfer->err, "if the registry speaks plain HTTP, add --plain-http");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        error_suffix(transfer->err,
                     "to trust a private authority, put its ca.crt in "
                     "~/.config/containers/certs.d/%s/",
                     transfer->connection->network->server);
    return -1;
}

static int send_once(Connection *connection, const Request *request, const Origin *origin,
                     Response *response, Error *err) {
    CURL *curl = connection->curl;
    Network *network = connection->network;
    Transfer transfer = {.connection = connection, request, response, err};
    char detail[CURL_ERROR_SIZE] = "", range[32];
    bool with_bundle = network->needs_bundle;
    curl_easy_reset(curl); // which keeps open connections
    set_transport(curl, network, origin);
    set_certificates(curl, network, with_bundle, origin);
    struct curl_slist *headers = add_header(NULL, "Accept: ", request->accept);
    headers = add_header(headers, "Authorization: ", request->authorization);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    if (request->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
    if (request->writer && request->writer->written) {
        snprintf(range, sizeof range, "%" PRIu64 "-", request->writer->written);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
    buffer_set_length(&response->body, 0);
    memcpy(response->host, origin->host, sizeof response->host);

    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    if (code == CURLE_PEER_FAILED_VERIFICATION && !with_bundle &&
        network->trust.all.length > network->trust.own.length) {
        network->needs_bundle = true;
        return send_once(connection, request, origin, response, err);
    }
    if (transfer.failed && !transfer.cut_off)
        return -1;
    if (code != CURLE_OK && !transfer.cut_off)
        return fail_transport(code, detail, origin, &transfer);
    curl_off_t wait = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
    response->retry_after = (long)wait;
    return 0;
}

// A registry on another machine cannot send a pull to plain HTTP, not even to this machine's.
static int judge_url(const Network *network, const char *url, Origin *origin, Error *err) {
    if (!parse_origin(url, origin))
        return fail(err, EINVAL, "%s pointed to something that is no HTTP URL", network->server);
    if (origin->tls || network->plain_http ||
        (is_loopback(origin) && http_is_loopback(network->server)))
        return 0;
    return fail(err, EPERM, "%s pointed to plain HTTP on %s, which needs --plain-http",
                network->server, origin->host);
}

int http_send(Connection *connection, const Request *request, Response *response, Error *err) {
    response_free(response);
    *response = (Response){.body.secret = true};
    if (!connection->curl && !(connection->curl = curl_easy_init()))
        return fail(err, ENOMEM, "cannot start libcurl");
    AUTO_FREE char *location = NULL;
    Request hop = *request;
    Origin first, origin;
    if (judge_url(connection->network, hop.url, &first, err) < 0)
        return -1;
    origin = first;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        if (send_once(connection, &hop, &origin, response, err) < 0)
            return -1;
        const char *next = NULL;
        curl_easy_getinfo(connection->curl, CURLINFO_REDIRECT_URL, &next);
        if (response->status / 100 != 3 || !next)
            return 0;
        response->status = 0;
        free(location);
        hop.url = location = xstrdup(next);
        if (judge_url(connection->network, hop.url, &origin, err) < 0)
            return -1;
        if (same_origin(&first, &origin))
            continue;
        if (hop.form)
            return fail(err, EPERM, "%s redirected the login to another server", first.host);
        response->elsewhere = true;
        hop.authorization = NULL;
    }
    return fail(err, ELOOP, "%s redirected more than %d times", first.host, MAX_REDIRECTS);
}

// Registries answer {"errors": [{"message": ...}]}, and token servers have several other shapes.
static const char *message_of(const json_t *body) {
    const json_t *first = json_array_get(json_object_get(body, "errors"), 0);
    const char *texts[] = {member_text(first, "message"), member_text(first, "code"),
                           member_text(body, "details"), member_text(body, "error_description"),
                           member_text(body, "error")};
    for (size_t i = 0; i < COUNT(texts); i++)
        if (*texts[i])
            return texts[i];
    return "";
}

void http_describe(const Response *response, const char *const *secrets, size_t count, Error *err) {
    json_auto_t *body = json_loadb(buffer_text(&response->body), response->body.length, 0, NULL);
    const char *message = message_of(body);
    for (size_t i = 0; i < count; i++)
        if (secrets[i] && *secrets[i] && strstr(message, secrets[i]))
            message = "";
    long status = response->status;
    int code = status == 404 ? ENOENT : status == 401 || status == 403 ? EACCES : EIO;
    error_set(err, code, "%s answered %ld%s%.300s%s", response->host, status, *message ? " (" : "",
              message, *message ? ")" : "");
}

void response_free(Response *response) {
    buffer_free(&response->body);
}

void connection_close(Connection *connection) {
    curl_easy_cleanup(connection->curl);
    connection->curl = NULL;
}

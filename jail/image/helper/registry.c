// The pull side of the OCI distribution protocol: a request with its login and its retries.
#include "jail/image/helper/registry.h"

#include "jail/image/helper/retry.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_STALL_SECONDS = 30, MAX_STALL_SECONDS = 3600, MAX_RENEWALS = 8 };

#define MANIFEST_TYPES OCI_INDEX ", " OCI_MANIFEST ", " DOCKER_INDEX ", " DOCKER_MANIFEST

typedef struct {
    const char *kind, *name; // as in /v2/REPOSITORY/KIND/NAME
    const char *accept;
    BlobWriter *writer;
} Wanted;

// One try. A 401 is also how a token's expiry shows, so it is final only for a new token.
static int send_logged_in(Registry *registry, Connection *connection, const Wanted *wanted,
                          Response *response, Error *err) {
    const ImageReference *reference = &registry->pull->reference;
    AUTO_BUFFER Buffer url = {0};
    buffer_printf(&url, "%s://%s/v2/%s/%s/%s", registry->tls ? "https" : "http", reference->server,
                  reference->repository, wanted->kind, wanted->name);
    Request request = {.url = url.data, .accept = wanted->accept, .writer = wanted->writer};
    for (int renewals = 0, is_new = 0;; renewals++) {
        request.authorization = login_authorization(&registry->login);
        if (http_send(connection, &request, response, err) < 0)
            return -1;
        if (!registry->answered)
            registry->answered = true;
        if (response->status == 200 || (response->status == 206 && wanted->writer))
            return 0;
        // Another server's challenge is never answered: it would choose where the password goes.
        if (response->status != 401 || response->elsewhere || is_new || renewals == MAX_RENEWALS)
            break;
        if ((is_new = login_renew(&registry->login, connection, request.authorization, err)) < 0)
            return -1;
    }
    login_describe(&registry->login, response, request.authorization, err);
    return -1;
}

// On loopback nobody can listen in. A wrong certificate is still an error there.
static bool may_drop_tls(const Registry *registry, const Response *response) {
    const char *server = registry->network.server, *colon = strrchr(server, ':');
    bool has_port = colon && !strchr(colon, ']');
    return registry->tls && !registry->answered && !response->elsewhere &&
           http_is_loopback(server) && (response->not_tls || (response->unreachable && !has_port));
}

static int get_manifest(Registry *registry, const char *name, Buffer *text, Error *err) {
    Wanted wanted = {"manifests", name, MANIFEST_TYPES, NULL};
    AUTO_RESPONSE Response response = {0};
    Backoff backoff = {0};
    while (send_logged_in(registry, &registry->connection, &wanted, &response, err) < 0) {
        if (may_drop_tls(registry, &response))
            registry->tls = false;
        else if (response.status == 404)
            return fail_context(err, "there is no such image");
        // A mistyped host, or a machine that is offline, should not take seconds to fail.
        else if ((response.unreachable && !registry->answered && backoff.failures) ||
                 backoff_wait(&backoff, &registry->network, &response, err) < 0)
            return -1;
    }
    buffer_add(text, response.body.data, response.body.length);
    return 0;
}

static int read_manifest(Source *source, const Blob *blob, Buffer *text, Error *err) {
    return get_manifest((Registry *)source, blob->digest.text, text, err);
}

static int try_download(Registry *registry, Connection *connection, BlobWriter *writer,
                        Response *response, Error *err) {
    Wanted wanted = {"blobs", writer->blob.digest.text, NULL, writer};
    if (send_logged_in(registry, connection, &wanted, response, err) < 0) {
        if (response->status == 416) // the server's copy is shorter than what is here already
            err->code = EBADMSG;
        else if (response->status == 404)
            error_prefix(err, "%s is missing", wanted.name);
        return -1;
    }
    // Without a length, a broken connection looks like the end. A range may also come in pieces.
    if (writer->written < writer->blob.size &&
        (response->status == 206 || !http_header(connection, "Content-Length", 0))) {
        response->transient = true;
        return fail(err, EIO, "%s sent only part of %s", response->host, wanted.name);
    }
    return blob_writer_commit(writer, err);
}

int registry_download(Registry *registry, Connection *connection, BlobWriter *writer, Error *err) {
    AUTO_RESPONSE Response response = {0};
    Backoff backoff = {.furthest = writer->written};
    bool restarted = false;
    while (try_download(registry, connection, writer, &response, err) < 0) {
        if (writer->written > backoff.furthest)
            backoff = (Backoff){.furthest = writer->written};
        // The damage may be in what a killed pull left, or have happened on the way.
        bool damaged = err->code == EBADMSG;
        if (damaged ? restarted : backoff_wait(&backoff, &registry->network, &response, err) < 0)
            return -1;
        if (damaged || writer->written == writer->blob.size) {
            if (blob_writer_restart(writer, err) < 0)
                return -1;
            restarted |= damaged;
        }
    }
    return 0;
}

static void registry_close(Source *source) {
    Registry *registry = (Registry *)source;
    connection_close(&registry->connection);
    trust_free(&registry->network.trust);
    arena_free(&registry->login.arena);
    curl_global_cleanup();
}

static int read_stall_seconds(long *seconds, Error *err) {
    const char *text = variable("STOCKADE_PULL_TIMEOUT");
    char *end = "";
    *seconds = text ? strtol(text, &end, 10) : DEFAULT_STALL_SECONDS;
    if (*end || *seconds < 1 || *seconds > MAX_STALL_SECONDS)
        return fail(err, EINVAL, "STOCKADE_PULL_TIMEOUT must be 1 to %d seconds",
                    MAX_STALL_SECONDS);
    return 0;
}

// For a tag, only the registry says which digest to expect.
static int check_top(Registry *registry, const Buffer *top, Error *err) {
    const char *digest = registry->pull->reference.digest;
    if (!digest)
        digest = http_header(&registry->connection, "Docker-Content-Digest", 0);
    if (!image_digest_hex(digest))
        return 0;
    Blob found = blob_of(top), expected = found;
    memcpy(expected.digest.text, digest, sizeof expected.digest.text);
    if (blob_check(&expected, &found, err) == 0)
        return 0;
    // Schema 1 leaves its signature out of its digest, and is better refused by name.
    json_auto_t *document = json_loadb(buffer_text(top), top->length, 0, NULL);
    (void)!manifest_check_schema(document, err);
    return -1;
}

int registry_open(const Pull *pull, Source **source, Buffer *top, Error *err) {
    const ImageReference *reference = &pull->reference;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, ENOMEM, "cannot start libcurl");
    Registry *registry = arena_alloc(pull->arena, sizeof *registry);
    *registry = (Registry){
        .source = {read_manifest, download_blobs, registry_close},
        .pull = pull,
        .network = {.server = reference->server, .plain_http = pull->plain_http},
        .connection = {.network = &registry->network},
        .login = {.lock = PTHREAD_MUTEX_INITIALIZER, .reference = reference},
        .tls = !pull->plain_http,
    };
    *source = &registry->source;
    if (read_stall_seconds(&registry->network.stall_seconds, err) < 0 ||
        trust_load(pull->arena, reference->registry, &registry->network.trust, err) < 0 ||
        get_manifest(registry, reference->digest ? reference->digest : reference->tag, top, err) <
            0)
        return -1;
    return check_top(registry, top, err);
}

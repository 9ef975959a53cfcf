// Basic authentication and Docker's token protocol. The user's auth files are read only once a
// registry asks for a login.
#include "jail/image/helper/login.h"

#include "jail/image/helper/challenge.h"
#include "jail/image/helper/manifest.h"
#include "jail/image/helper/retry.h"

#include <errno.h>
#include <string.h>

enum { MAX_TOKEN = 64 << 10 };

static void add_parameter(Buffer *query, const char *name, const char *value) {
    char *escaped = value ? curl_easy_escape(NULL, value, 0) : NULL;
    if (!escaped)
        return;
    buffer_printf(query, "%s%s=", query->length ? "&" : "", name);
    buffer_add_text(query, escaped);
    curl_free(escaped);
}

static const char *header_value(Login *login, const char *scheme, const char *secret) {
    char *value = arena_alloc_secret(&login->arena, strlen(scheme) + strlen(secret) + 2);
    stpcpy(stpcpy(stpcpy(value, scheme), " "), secret);
    return value;
}

static void explain_denial(const Login *login, Error *err) {
    const char *registry = login->reference->registry;
    if (login->credentials.origin)
        error_suffix(err,
                     "the login from %s is wrong or has no access, or the image does not exist",
                     login->credentials.origin);
    else if (login->search_error.code)
        error_suffix(err, "no login was sent, because of %s", login->search_error.text);
    else
        error_suffix(err,
                     "the image does not exist, or needs a login: `docker login %s`, or the "
                     "same with podman or skopeo",
                     registry);
}

static void describe(const Login *login, const Response *response, const char *sent, Error *err) {
    const Credentials *credentials = &login->credentials;
    const char *secrets[] = {sent ? strchr(sent, ' ') + 1 : NULL, credentials->basic,
                             credentials->password, credentials->identity_token};
    http_describe(response, secrets, COUNT(secrets), err);
    if (err->code == EACCES && !response->elsewhere)
        explain_denial(login, err);
}

static int read_token(Login *login, const Response *response, Error *err) {
    json_auto_t *body = json_loadb(buffer_text(&response->body), response->body.length, 0, NULL);
    const char *token = member_text(body, "token");
    if (!*token)
        token = member_text(body, "access_token");
    bool valid = *token && strlen(token) <= MAX_TOKEN;
    for (const char *at = token; *at; at++)
        valid &= *at > ' ' && *at <= '~'; // it becomes part of a header
    if (!valid)
        return fail(err, EPROTO, "the answer of %s holds no valid token", response->host);
    login->authorization = header_value(login, "Bearer", token);
    return 0;
}

static int get_token(Login *login, Connection *connection, const Challenge *challenge,
                     Arena *scratch, Error *err) {
    const Credentials *credentials = &login->credentials;
    AUTO_BUFFER Buffer query = {.secret = true};
    Request request = {.url = challenge->realm};
    char *scopes = challenge->scope && *challenge->scope
                       ? arena_strdup(scratch, challenge->scope)
                       : arena_printf(scratch, "repository:%s:pull", login->reference->repository);
    add_parameter(&query, "service", challenge->service);
    if (credentials->identity_token) {
        add_parameter(&query, "scope", scopes);
        add_parameter(&query, "client_id", "stockade");
        add_parameter(&query, "grant_type", "refresh_token");
        add_parameter(&query, "refresh_token", credentials->identity_token);
        request.form = query.data;
    } else {
        for (char *scope; (scope = strsep(&scopes, " "));)
            add_parameter(&query, "scope", scope);
        request.url = arena_printf(scratch, "%s%c%s", challenge->realm,
                                   strchr(challenge->realm, '?') ? '&' : '?', buffer_text(&query));
        if (credentials->basic)
            request.authorization = header_value(login, "Basic", credentials->basic);
    }
    AUTO_RESPONSE Response response = {0};
    Backoff backoff = {0};
    do {
        if (http_send(connection, &request, &response, err) < 0)
            continue;
        if (response.status == 200)
            return read_token(login, &response, err);
        describe(login, &response, NULL, err);
    } while (backoff_wait(&backoff, connection->network, &response, err) == 0);
    return -1;
}

static int renew(Login *login, Connection *connection, Error *err) {
    AUTO_ARENA Arena scratch = {0};
    Challenge challenge = {0};
    const char *header;
    for (size_t i = 0; (header = http_header(connection, "WWW-Authenticate", i)); i++)
        challenge_parse(&scratch, header, &challenge);
    // A broken auth file or helper must not stand in the way of a public image. If the registry
    // then refuses, the message names it.
    if (!login->searched && credentials_find(&login->arena, login->reference, &login->credentials,
                                             &login->search_error) == 0)
        login->search_error.code = 0;
    login->searched = true;
    if (challenge.bearer && challenge.realm)
        return get_token(login, connection, &challenge, &scratch, err) < 0
                   ? fail_context(err, "cannot get a token")
                   : 0;
    if (!challenge.basic)
        return fail(err, EACCES, "%s asks for a login, but neither by token nor by password",
                    login->reference->registry);
    if (!login->credentials.basic) {
        error_set(err, EACCES, "%s asks for a password", login->reference->registry);
        explain_denial(login, err);
        return -1;
    }
    login->authorization = header_value(login, "Basic", login->credentials.basic);
    return 0;
}

const char *login_authorization(Login *login) {
    pthread_mutex_lock(&login->lock);
    const char *authorization = login->authorization;
    pthread_mutex_unlock(&login->lock);
    return authorization;
}

int login_renew(Login *login, Connection *connection, const char *rejected, Error *err) {
    pthread_mutex_lock(&login->lock);
    int result = login->authorization != rejected ? 0 : renew(login, connection, err) < 0 ? -1 : 1;
    pthread_mutex_unlock(&login->lock);
    return result;
}

void login_describe(Login *login, const Response *response, const char *sent, Error *err) {
    pthread_mutex_lock(&login->lock);
    describe(login, response, sent, err);
    pthread_mutex_unlock(&login->lock);
}

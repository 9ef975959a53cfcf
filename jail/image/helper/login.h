// Answers a registry's 401, with the user's password or with a token from its token server.
#pragma once

#include "jail/image/helper/credentials.h"
#include "jail/image/helper/http.h"

#include <pthread.h>

// Shared by a pull's threads.
typedef struct {
    pthread_mutex_t lock; // over all below, and over the arena
    Arena arena;
    const ImageReference *reference;
    bool searched;
    Credentials credentials;
    Error search_error; // its code is 0 if there was none
    const char *authorization;
} Login;

// The value for the Authorization header, or NULL. It stays valid as long as `login`.
const char *login_authorization(Login *login);
// Call it when `connection` has got a 401 for `rejected`. Returns 1 if it has made a new value, and
// 0 if another thread has done so meanwhile.
int login_renew(Login *login, Connection *connection, const char *rejected, Error *err) MUST_CHECK;
// As http_describe(), and for a 401 or 403 it says which login was used.
void login_describe(Login *login, const Response *response, const char *sent, Error *err);

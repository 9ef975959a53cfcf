// The user's login for a registry, from Docker's and Podman's auth files and credential helpers.
#pragma once

#include "jail/image/reference.h"

// Without a login, all are NULL.
typedef struct {
    const char *basic;          // USER:PASSWORD in base64
    const char *password;       // beside `basic`
    const char *identity_token; // an OAuth 2 refresh token
    const char *origin;         // the file or program that they came from
} Credentials;

int credentials_find(Arena *arena, const ImageReference *reference, Credentials *credentials,
                     Error *err) MUST_CHECK;

// A variable's value, or NULL if it is unset or empty.
const char *variable(const char *name);
// PATH below the user's folder of settings, or NULL if there is no such folder.
const char *user_config_path(Arena *arena, const char *path);

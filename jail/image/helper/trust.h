// The certificates for one registry: the authorities to trust, and a client certificate.
#pragma once

#include "jail/base/buffer.h"
#include "jail/image/reference.h"

typedef struct {
    Buffer own;         // in PEM: $SSL_CERT_FILE, and what certs.d has for this registry
    Buffer all;         // the same, with the system's bundle unless $SSL_CERT_FILE replaces it
    const char *bundle; // the path of one of those two files, or NULL
    const char *folder; // of certificates named by their hash
    const char *client_certificate, *client_key; // paths, or NULL
} Trust;

int trust_load(Arena *arena, const char *registry, Trust *trust, Error *err) MUST_CHECK;
void trust_free(Trust *trust);

// A registry as a source. registry.c makes the requests, and download.c runs several at once.
#pragma once

#include "jail/image/helper/login.h"
#include "jail/image/helper/source.h"

typedef struct {
    Source source;
    const Pull *pull;
    Network network;
    Connection connection; // the main thread's, and the first download's
    Login login;
    bool tls;
    bool answered; // it has sent a response, so `tls` is settled
} Registry;

// Fills and commits `writer`. Each thread may call it, with its own connection.
int registry_download(Registry *registry, Connection *connection, BlobWriter *writer, Error *err)
    MUST_CHECK;
// Source.store_blobs
int download_blobs(Source *source, const Blob *blobs, size_t count, Error *err) MUST_CHECK;

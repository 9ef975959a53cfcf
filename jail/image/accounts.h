// An image's passwd and group. The store keeps a copy beside the image's trees, because the jail's
// user has to be known before the tree for its id map can be chosen.
#pragma once

#include "jail/image/store.h"
#include "jail/plan/accounts.h"

typedef struct {
    const char *passwd, *group; // their text; empty if the image has none
} ImageAccounts;

// Fails with the code ENOENT if the image has never been unpacked.
int image_accounts_read(const ImageStore *store, const char *digest, ImageAccounts *accounts,
                        Error *err) MUST_CHECK;
// The caller holds the image, and has LOCK_WORKING.
int image_accounts_write(const ImageStore *store, const char *digest, const ImageAccounts *accounts,
                         Error *err) MUST_CHECK;

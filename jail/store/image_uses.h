// Which named jails and snapshots need which image.
//
// Their records are the only list, so there is no count to get wrong. Whoever puts a record with an
// image in place holds that image until it is there, and a remover reads the records while it
// holds the image alone.
#pragma once

#include "jail/store/store.h"

typedef struct {
    const char *digest;
    const char *jail;
    const char *snapshot; // its tag, or NULL for the jail itself
} ImageUse;

typedef struct {
    ImageUse *items;
    size_t count;
    Error unreadable; // about the first record that could not be read; its code is 0 without one
} ImageUses;

// In the order of the jails' folders.
int image_uses_list(Arena *arena, ImageUses *uses, Error *err) MUST_CHECK;

// Fails with the code EBUSY, and names a user, if the image has one. It also fails if a record
// could not be read, because that one may name the image.
int image_uses_check(const ImageUses *uses, const char *digest, Error *err) MUST_CHECK;
// The same with a fresh list, as image_remove() needs it.
int image_check_unused(const char *digest, Error *err) MUST_CHECK;

// What the jail's work in a repository started from: its refs, indexes and stashes as the jail
// saw them. They are the base of apply's three-way merge, and are kept in the layer's folder
// "repositories".
//
// The record of the mount's own repository is made as the jail starts. Any other is made when the
// jail first writes to it, and then trusts only what the host has not changed since that start.
#pragma once

#include "jail/stage/git/refs.h"
#include "jail/stage/git/repository.h"

// The repository as the jail has it now.
typedef struct {
    Stockade__Seen *seen;
    Refs layer;         // what the layer itself holds
    bool covers_packed; // the host's packed-refs does not show through
    Table refs;         // all of them; the value is NULL for one that the jail has deleted
} JailRefs;

bool seen_exists(const Layer *layer, const Repository *repository);
// Makes and stores the record if it is missing or damaged.
int seen_read(const Layer *layer, const Repository *repository, JailRefs *jail, Error *err)
    MUST_CHECK;
// NULL if the jail saw no such ref.
const Stockade__SeenRef *seen_ref(const Stockade__Seen *seen, const char *name);
// Replaces `contents` with the recorded contents of a file. Returns false if there is no record of
// it.
bool seen_file(const Stockade__Seen *seen, const char *path, Buffer *contents);
void seen_set_file(Arena *arena, Stockade__Seen *seen, const char *path, const Buffer *contents);

// After an apply: records the refs in `jail` as the base for the jail's next changes. Best effort:
// a failure cannot make a later apply overwrite a ref of the host's that it would otherwise have
// spared.
void seen_advance(const Layer *layer, const JailRefs *jail);
// After a discard in a running jail: records the jail's whole present state as the base.
void seen_restart(const Layer *layer, const Repository *repository);
void seen_forget(const Layer *layer, const Repository *repository);

// As the jail starts: records the host's present state for everything that the jail has not
// changed.
void seen_boot(const Layer *layer, const Repositories *in_layer);

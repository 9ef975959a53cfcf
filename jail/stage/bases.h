// Stores a layer's Bases in its files "bases" and "noted". A Base is the state of the host's file
// when the jail's change to it was first seen; a later change on the host is a conflict.
//
// A missing or damaged record is never guessed at. The host's earlier state is then unknown, so
// every change to a file that the host has is a conflict.
#pragma once

#include "jail/stage/layer.h"

enum { BASES_FORMAT_VERSION = 2 };

// For layer_open().
int bases_read(Layer *layer, bool quick, Error *err) MUST_CHECK;

// The Base that was stored for a path, or NULL.
Stockade__Base *bases_find(const Layer *layer, const char *path);
// The stored Bases of all that lies below a folder. "" is the top.
Stockade__Base **bases_below(const Layer *layer, const char *folder, size_t *count);
// Adds a Base for a path that has none. bases_find() sees it only after bases_save().
void bases_add(Layer *layer, Stockade__Base *base);

// The entry of `unlinked` (see stage.proto) for an inode, or NULL.
const Stockade__Base *bases_find_unlinked(const Layer *layer, uint64_t inode);

// Replaces the file atomically. On a full disk it deletes the "reserve" file to make room.
int bases_save(Layer *layer, Error *err) MUST_CHECK;
// Stores only `noted_at`, without rewriting the bases.
int bases_save_time(Layer *layer, Error *err) MUST_CHECK;
// Moves the stored `noted_at` of the layer in `folder` to now, for a caller who knows that nothing
// has entered the layer since its last note. It needs no lock, and at worst has no effect.
void bases_renew_time(const char *folder);

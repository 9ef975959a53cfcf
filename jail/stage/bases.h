// A layer's record of what each change was made against: the files "bases" and "noted".
//
// A record that is missing or damaged is never guessed at. Nothing is then known of the host's
// past, so every change to a file that the host has is a conflict.
#pragma once

#include "jail/stage/layer.h"

enum { BASES_FORMAT_VERSION = 2 };

// For layer_open().
int bases_read(Layer *layer, bool quick, Error *err) MUST_CHECK;

// The Base that was stored for a path, or NULL.
Stockade__Base *bases_find(const Layer *layer, const char *path);
// The stored Bases of all that lies below a folder. "" is the top.
Stockade__Base **bases_below(const Layer *layer, const char *folder, size_t *count);
// Adds a Base for a path that has none. It can be found once the bases are saved.
void bases_add(Layer *layer, Stockade__Base *base);

// One of the `unlinked` that was stored for an inode, or NULL.
const Stockade__Base *bases_find_unlinked(const Layer *layer, uint64_t inode);

// Replaces the file atomically. On a full disk it uses the room that it has set aside.
int bases_save(Layer *layer, Error *err) MUST_CHECK;
// Stores `noted_at` alone, at a cost that does not follow the number of bases.
int bases_save_time(Layer *layer, Error *err) MUST_CHECK;
// Moves the stored `noted_at` of the layer in `folder` to now, for a caller who knows that nothing
// has entered the layer since its last note. It needs no lock, and at worst has no effect.
void bases_renew_time(const char *folder);

// Keeping a layer's bases up to date.
#pragma once

#include "jail/stage/changes.h"

// Takes a note: records a Base for each path that has entered the layer since the last note. The
// more often this is called, the fewer of the host's changes have to count as conflicts.
//
// A `quick` note does a small and bounded amount of work and never waits. If the layer needs more,
// it fails with the code EAGAIN and stores nothing.
int layer_note(Layer *layer, bool quick, Error *err) MUST_CHECK;
// A full note in the middle of a command. It leaves `noted_at` alone, because the command may have
// read a file that the host has edited since, and may write it yet.
int layer_note_midway(Layer *layer, Error *err) MUST_CHECK;

// Replaces the layer's Bases with those of `changes`, which must be a whole scan.
void layer_keep_bases(Layer *layer, const Changes *changes);

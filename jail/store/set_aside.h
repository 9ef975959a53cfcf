// The files that stockade keeps for a named jail, and that its config does not show.
#pragma once

#include "jail/store/record.h"

// Whether `mount`, of another config of the same jail, has a folder in the store that `config` does
// not show.
bool config_sets_aside(const Config *config, const ConfigMount *mount);

// Adds a warning for each folder with files that the jail has lost from view since its config was
// `before`. Each says how to get them back.
void set_aside_describe(const Store *store, const Config *before, Strings *warnings);

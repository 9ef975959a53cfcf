// Capabilities.
#pragma once

#include "jail/base/error.h"

// Empties every capability set, the bounding and ambient ones too, and checks that it did.
int caps_drop_all(Error *err) MUST_CHECK;

// What /proc shows as this process's arguments and environment.
#pragma once

// Notes where the kernel put them. Call it first in main().
void title_remember(int argc, char **argv);
// Erases both and shows `title` instead, cut to fit. No pointer into either stays valid.
void title_replace(const char *title);

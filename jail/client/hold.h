// Keeping a named jail's files still, for a program that does one thing at a time. A stopped jail
// stays stopped, and a running one is paused. Either ends with the caller, however that ends.
#pragma once

#include "jail/store/store.h"

typedef struct {
    int lock;       // the store's, if the jail is stopped
    int connection; // to its supervisor, if it runs
    int owner;      // a pidfd of the running jail's owner, if it has one
} Hold;

#define HOLD_NONE ((Hold){-1, -1, -1})

int hold_take(const Store *store, Hold *hold, Error *err) MUST_CHECK;
// Whether the jail has been still since hold_take(). Stopping it breaks the hold.
bool hold_is_intact(const Hold *hold);
void hold_release(Hold *hold);
#define AUTO_HOLD CLEANUP(hold_release)

// Waits until no restore is half done, and finishes one that was killed.
int hold_await_restore(const Store *store, Error *err) MUST_CHECK;

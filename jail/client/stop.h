// Stopping and removing named jails. A supervisor that does not answer in time is killed.
#pragma once

#include "jail/client/backoff.h"
#include "jail/client/exchange.h"

// Stops a jail if it runs, and takes the store's lock, which keeps it stopped. An ephemeral jail
// stays: removing it is the owner's to decide.
typedef struct {
    // Set by the owner.
    Loop *loop;
    const Store *store;
    uint64_t grace_ms;
    // Fail with EAGAIN rather than stop a supervisor that has taken the first one's place.
    bool once;
    // Takes over `lock`. If that is -1, `err` says why. It may free the stopper.
    void (*stopped)(void *owner, int lock, const Error *err);
    void *owner;

    bool is_active;
    Watch timer;
    Backoff backoff;
    uint64_t unreachable_since;
    int supervisor; // a pidfd
    Stockade__Stop stop;
    Stockade__ClientRequest request;
    Exchange exchange;
} Stopper;

void stopper_start(Stopper *stopper);
// No callback follows. A jail that has been asked to stop still does.
void stopper_cancel(Stopper *stopper);

// These wait, for a program that does one thing at a time.
// Returns the store's lock.
int named_stop_and_lock(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_stop(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
int named_remove(const Store *store, uint64_t grace_ms, Error *err) MUST_CHECK;
// Stops the jails concurrently, so that their grace periods do not add up, and reports nothing.
// Call named_stop() or named_remove() on each afterwards.
void named_stop_together(const Store *stores, size_t count, uint64_t grace_ms);

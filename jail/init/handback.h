// Handing back: what another user of an image's jail creates in a host folder belongs to one of the
// caller's subordinate ids, which the caller could neither edit nor delete. It is chowned to the
// jail's own user, who is the caller on the host.
//
// Finding such files takes a walk over every writable host folder, so the notifier keeps a ledger
// of the ids that the jail has taken, and a jail that takes none is never walked. A keeper hands
// back after its command, and launch/last_handback.h after the jail.
#pragma once

#include "jail/plan/plan.h"

// In memory that init shares with its keepers, its deputies and the last handback. Every function
// here takes NULL for the ledger of a jail that needs none.
typedef struct Ledger Ledger;

// Returns NULL with errno.
Ledger *ledger_create(void);
void ledger_release(Ledger **ledger);

// Notes ids that a process is about to take. Either can be -1.
void ledger_note_ids(Ledger *ledger, const Identity *ids, uid_t uid, gid_t gid);
// Notes a chown that nobody judged, which may give away a file that is older than the jail.
void ledger_note_chown(Ledger *ledger, const Identity *ids, uid_t uid, gid_t gid);
// Notes a set-id program, through which any later command can have these ids unnoticed.
void ledger_note_program(Ledger *ledger, const Identity *ids, uid_t uid, gid_t gid);
// Notes that the jail has no listener, and so may take any id and chown any file unnoticed.
void ledger_note_everything(Ledger *ledger);

// A point in time. That of the launch is 0.
uint64_t ledger_mark(const Ledger *ledger);
// Whether a process may have taken another id since then.
bool ledger_changed_since(const Ledger *ledger, uint64_t mark);

// Call it with the jail's mounts and ids, and root's capabilities. With `spare_running`, a user
// who still has a process keeps their files, which a server would fail without. It goes on after a
// failure, and returns the first.
int handback_run(const Plan *plan, const Ledger *ledger, bool spare_running, Error *err) MUST_CHECK;

// Inside the jail: the user as whom a command runs.
#pragma once

#include "jail/plan/accounts.h"
#include "jail/plan/plan.h"

// Looks `user` up in the jail's accounts as they are now, and checks that the jail has those ids.
// NULL means the jail's own user, with whatever groups can be found for it.
int user_choose(Arena *arena, const Plan *plan, const char *user, Account *account, Error *err)
    MUST_CHECK;

// HOME, USER and LOGNAME for the account.
Strings user_variables(Arena *arena, const Account *account);

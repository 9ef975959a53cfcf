#include "jail/launch/planning.h"

#include "jail/permissions/guards.h"

int launch_plan(Arena *arena, const Config *config, Plan *plan, Error *err) {
    Host host;
    if (host_survey(arena, config, &host, err) < 0 ||
        plan_make(arena, config, &host, plan, err) < 0)
        return -1;
    return plan_guards(arena, plan, err);
}

#include "jail/plan/plan.h"

#include "jail/base/string_map.h"
#include "jail/plan/mounts.h"
#include "jail/plan/network.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

// Root's jail runs as the user who owns its first writable folder, as if that user had started
// it. Where root owns them all, it runs as an id that owns nothing on the host.
static void choose_ids_for_root(const Config *config, const Host *host, PlanIds *ids) {
    ids->by_root = true;
    ids->host_uid = HOST_ID_FOR_ROOT;
    ids->host_gid = HOST_ID_FOR_ROOT;
    for (size_t i = 0; i < config->mount_count; i++) {
        const HostPath *source = &host->sources[i];
        if (config->mounts[i].access == STOCKADE__ACCESS__READ_ONLY || !source->real ||
            source->error || source->uid == 0)
            continue;
        ids->host_uid = source->uid;
        // Take the folder's group too, unless it is root's or the folder is on loan to another
        // jail: a lent folder keeps whatever group root gave it.
        if (source->gid && source->uid != HOST_ID_FOR_ROOT)
            ids->host_gid = source->gid;
        return;
    }
}

static int plan_ids(const Host *host, Plan *plan, Error *err) {
    const Config *config = plan->config;
    plan->ids = (PlanIds){.uid = config->uid,
                          .gid = config->gid,
                          .host_uid = host->uid,
                          .host_gid = host->gid,
                          .chosen = config->host_uid};
    if (host->maps_others)
        choose_ids_for_root(config, host, &plan->ids);
    else if (config->host_uid || config->host_gid)
        return fail(err, EPERM, "this user namespace has no other ids to run the jail as");
    else if (host->is_root)
        return fail(err, EPERM,
                    "the jail would run as the machine's root, because this user namespace has "
                    "no id %d to run it as; run stockade as an ordinary user",
                    HOST_ID_FOR_ROOT);
    if (config->host_uid)
        plan->ids.host_uid = config->host_uid, plan->ids.host_gid = HOST_ID_FOR_ROOT;
    if (config->host_gid)
        plan->ids.host_gid = config->host_gid;
    return 0;
}

// Computes RLIMIT_NPROC, which is set even when a cgroup limits pids. The kernel counts it per user
// namespace, so the caller's other processes do not use it up.
static rlim_t limit_processes(const Config *config, const Host *host, Plan *plan) {
    const ConfigRlimit *own = &config->rlimits[RLIMIT_NPROC];
    uint64_t most = own->field ? own->value : host->rlimits[RLIMIT_NPROC].rlim_max;
    uint64_t wanted =
        (config->pids ? config->pids : DEFAULT_PIDS) + (config_is_named(config) ? 2 : 1);
    plan->process_limit = (config->pids || !own->field) && wanted < most ? wanted : most;
    return plan->process_limit;
}

static int plan_rlimit(Arena *arena, const Host *host, int resource, Plan *plan, Error *err) {
    const ConfigRlimit *wanted = &plan->config->rlimits[resource];
    PlanRlimit limit = {resource, wanted->name, host->rlimits[resource]};
    if (wanted->field && wanted->value > limit.value.rlim_max)
        return config_fail(plan->config, wanted->field, err,
                           "rlimits.%s is above the caller's hard limit of %" PRIu64
                           ", which a jail cannot raise",
                           wanted->name, (uint64_t)limit.value.rlim_max);
    if (resource == RLIMIT_NPROC)
        limit.value.rlim_cur = limit.value.rlim_max = limit_processes(plan->config, host, plan);
    else if (wanted->field)
        limit.value = (struct rlimit){wanted->value, wanted->value};
    else if (resource == RLIMIT_CORE) // a dump would go to the host's crash handler
        limit.value = (struct rlimit){0, 0};
    // RLIMIT_NOFILE is always restored, since the launcher raises its own.
    else if (resource != RLIMIT_NOFILE)
        return 0;
    ARENA_PUSH(arena, plan->rlimits, plan->rlimit_count, limit);
    return 0;
}

static void plan_landlock(Arena *arena, const Host *host, Plan *plan) {
    if (host->landlock_abi >= LANDLOCK_LEAST_ABI)
        plan->landlock_abi = host->landlock_abi;
    else
        strings_add(arena, &plan->warnings,
                    "Landlock is not available (it needs Linux 5.19 with the landlock security "
                    "module), so the mounts alone confine file access");
}

int plan_make(Arena *arena, const Config *config, const Host *host, Plan *plan, Error *err) {
    *plan =
        (Plan){.config = config, .own_network = config->network != STOCKADE__NETWORK__MODE__HOST};
    if (plan_ids(host, plan, err) < 0 || plan_mounts(arena, host, plan, err) < 0)
        return -1;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        if (plan_rlimit(arena, host, resource, plan, err) < 0)
            return -1;
    plan_landlock(arena, host, plan);
    plan_network_warnings(arena, plan);
    return 0;
}

const PlanMount *plan_rootfs(const Plan *plan) {
    return plan->config->message->rootfs ? &plan->mounts[0] : NULL;
}

void plan_environment(Arena *arena, const Config *config, char *const *caller, Strings *env) {
    static const char defaults[][112] = {
        "PATH=" JAIL_HOME "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/"
        "bin:/usr/local/go/bin",
        "HOME=" JAIL_HOME,
        "USER=" JAIL_USER,
        "LOGNAME=" JAIL_USER,
        "LANG=C.UTF-8",
    };
    const Stockade__Config *message = config->message;
    for (size_t i = 0; !config->bare && i < COUNT(defaults); i++)
        strings_add(arena, env, defaults[i]);
    if (message->root_user) {
        strings_add(arena, env, "USER=root");
        strings_add(arena, env, "LOGNAME=root");
    }
    StringMap callers = string_map_of_pairs(arena, message->n_pass_env ? caller : NULL);
    for (size_t i = 0; i < message->n_pass_env; i++) {
        char *pair = string_map_get(&callers, message->pass_env[i], strlen(message->pass_env[i]));
        if (pair)
            ARENA_PUSH(arena, env->items, env->count, pair);
    }
    for (size_t i = 0; i < message->n_env; i++) {
        const Stockade__Variable *variable = message->env[i];
        const char *value = variable->value ? variable->value : "";
        ARENA_PUSH(arena, env->items, env->count,
                   arena_printf(arena, "%s=%s", variable->key, value));
    }
}

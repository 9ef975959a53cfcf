#include "jail/supervisor/waker.h"

#include "jail/store/socket.h"

#include <errno.h>
#include <sys/resource.h>

typedef struct CallerSettings {
    bool known; // the settings could be read
    rlim_t soft[RLIM_NLIMITS];
    int nice;
    bool looser, stricter; // than the supervisor, in some hard limit or in niceness
} CallerSettings;

void waker_lift_own_limits(void) {
    static const int resources[] = {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            (void)setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// Whether a command inherits this rlimit from its caller. The plan sets the others.
static bool is_inherited(const Config *config, int resource) {
    return !config->rlimits[resource].field && resource != RLIMIT_CORE && resource != RLIMIT_NPROC;
}

static void read_settings(const Config *config, pid_t caller, CallerSettings *settings) {
    errno = 0;
    settings->nice = getpriority(PRIO_PROCESS, (id_t)caller);
    int own_nice = getpriority(PRIO_PROCESS, 0);
    if (caller <= 0 || errno)
        return;
    settings->looser = settings->nice < own_nice;
    settings->stricter = settings->nice > own_nice;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit theirs, own;
        if (!is_inherited(config, resource))
            continue;
        if (prlimit(caller, resource, NULL, &theirs) < 0 || getrlimit(resource, &own) < 0)
            return;
        settings->soft[resource] = theirs.rlim_cur;
        settings->looser |= theirs.rlim_max > own.rlim_max;
        settings->stricter |= theirs.rlim_max < own.rlim_max;
    }
    settings->known = true;
}

// NULL if they do not matter or cannot be read.
static const CallerSettings *settings_of(Client *client) {
    if (!client->server->woken)
        return NULL;
    if (!client->settings) {
        client->settings = xcalloc(1, sizeof *client->settings);
        read_settings(client->server->config, socket_peer(client->watch.fd), client->settings);
    }
    return client->settings->known ? client->settings : NULL;
}

static bool stop_loses_nothing(const Server *server) {
    for (const Client *client = server->clients; client; client = client->next)
        if (client->state != CLIENT_IDLE && client->state < CLIENT_FAILED)
            return false;
    return server->jail_is_empty && server->scratch_is_unused && !server->tools_have_written &&
           !server->processes && server->owner.fd < 0 && server->idle_ms &&
           !server->config->ephemeral;
}

bool waker_should_restart(Client *client) {
    const CallerSettings *settings = settings_of(client);
    return settings && settings->looser && !settings->stricter &&
           stop_loses_nothing(client->server);
}

const char *waker_adapt_command(Client *client, Arena *arena, Stockade__Spawn *spawn) {
    const CallerSettings *settings = settings_of(client);
    if (!settings)
        return NULL;
    PROTO_SET(spawn, nice, settings->nice);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (!is_inherited(client->server->config, resource))
            continue;
        Stockade__SoftLimit *limit = arena_alloc(arena, sizeof *limit);
        stockade__soft_limit__init(limit);
        limit->resource = resource;
        limit->value = settings->soft[resource];
        ARENA_PUSH(arena, spawn->soft_limits, spawn->n_soft_limits, limit);
    }
    return settings->looser ? "the jail was woken by a caller with lower hard rlimits or a higher "
                              "niceness than yours, and those hold until `stockade stop`"
                            : NULL;
}

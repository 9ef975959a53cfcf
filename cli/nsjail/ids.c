// The command's user and group.
#include "cli/nsjail/translate.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *noun, *file;
    bool (*find)(FILE *file, const char *name, uint64_t *id);
    unsigned own;
} IdKind;

static bool find_user(FILE *file, const char *name, uint64_t *id) {
    const struct passwd *user = NULL;
    while ((user = fgetpwent(file)) && strcmp(user->pw_name, name) != 0)
        ;
    *id = user ? user->pw_uid : 0;
    return user;
}

static bool find_group(FILE *file, const char *name, uint64_t *id) {
    const struct group *group = NULL;
    while ((group = fgetgrent(file)) && strcmp(group->gr_name, name) != 0)
        ;
    *id = group ? group->gr_gid : 0;
    return group;
}

// A static program cannot use NSS, so names are looked up directly in /etc/passwd or /etc/group.
static int read_id(const IdKind *kind, const char *text, unsigned *id, Error *err) {
    uint64_t number = kind->own;
    bool known = !text || !text[0] || request_number(text, &number);
    FILE *file = known ? NULL : fopen(kind->file, "re");
    if (file) {
        known = kind->find(file, text, &number);
        (void)fclose(file);
    }
    if (!known || number >= UINT32_MAX)
        return fail(err, EINVAL, "\"%s\" is neither a %s id nor a name in %s", text, kind->noun,
                    kind->file);
    *id = (unsigned)number;
    return 0;
}

// `outside` stays 0 where it is the caller's own.
static int read_map(const Request *request, const IdKind *kind, Nsjail__IdMap *const *maps,
                    size_t count, unsigned *inside, unsigned *outside, Error *err) {
    unsigned host = *inside = kind->own;
    if (!count)
        return 0;
    if (count > 1 || maps[0]->count > 1)
        return request_fail(request, maps[count - 1], err,
                            "mapping more than one %s is not supported", kind->noun);
    if (read_id(kind, maps[0]->inside_id, inside, err) < 0 ||
        read_id(kind, maps[0]->outside_id, &host, err) < 0)
        return request_blame(request, maps[0], err);
    if (host != kind->own && getuid() != 0)
        return request_fail(request, maps[0], err,
                            "only root can run a jail as the host's %s %u; yours is %u", kind->noun,
                            host, kind->own);
    *outside = host == kind->own ? 0 : host;
    return 0;
}

int translate_ids(const Request *request, Config *config, Error *err) {
    const Nsjail__Config *message = request->message;
    IdKind user = {"user", "/etc/passwd", find_user, getuid()};
    IdKind group = {"group", "/etc/group", find_group, getgid()};
    if (read_map(request, &user, message->uidmap, message->n_uidmap, &config->uid,
                 &config->host_uid, err) < 0)
        return -1;
    return read_map(request, &group, message->gidmap, message->n_gidmap, &config->gid,
                    &config->host_gid, err);
}

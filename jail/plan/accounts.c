#include "jail/plan/accounts.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

enum { NAME = 0, ID = 2, USERS_GROUP = 3, MEMBERS = 3, HOME = 5, FIELDS = 7 };

// Ids from 2^31 on trip up too many programs, and Docker refuses them too.
static bool read_id(const char *text, unsigned *id) {
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number > INT_MAX)
        return false;
    *id = (unsigned)number;
    return true;
}

// Splits the next line that has a name and an id. A missing field is "".
static bool next_entry(char **rest, char *fields[FIELDS], unsigned *id) {
    for (char *line; (line = strsep(rest, "\n"));) {
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = line ? strsep(&line, ":") : "";
        if (fields[NAME][0] && fields[NAME][0] != '#' && read_id(fields[ID], id))
            return true;
    }
    return false;
}

static bool find_user(Arena *arena, const char *passwd, const char *user, Account *account) {
    AUTO_FREE char *copy = xstrdup(passwd);
    char *rest = copy, *fields[FIELDS];
    bool is_number = read_id(user, &account->uid);
    for (unsigned uid, gid; next_entry(&rest, fields, &uid);) {
        if ((is_number ? uid != account->uid : strcmp(fields[NAME], user) != 0) ||
            !read_id(fields[USERS_GROUP], &gid))
            continue;
        account->uid = uid;
        account->gid = gid;
        account->name = arena_strdup(arena, fields[NAME]);
        if (fields[HOME][0])
            account->home = arena_strdup(arena, fields[HOME]);
        return true;
    }
    // An image without accounts still has a root.
    return is_number || strcmp(user, "root") == 0;
}

static bool find_group(const char *group, const char *name, gid_t *gid) {
    if (read_id(name, gid))
        return true;
    AUTO_FREE char *copy = xstrdup(group);
    char *rest = copy, *fields[FIELDS];
    while (next_entry(&rest, fields, gid))
        if (strcmp(fields[NAME], name) == 0)
            return true;
    *gid = 0;
    return strcmp(name, "root") == 0;
}

static bool is_member(char *members, const char *name) {
    for (const char *member; *members && (member = strtok_r(members, ",", &members));)
        if (strcmp(member, name) == 0)
            return true;
    return false;
}

static void add_memberships(Arena *arena, const char *group, Account *account) {
    AUTO_FREE char *copy = xstrdup(group);
    char *rest = copy, *fields[FIELDS];
    for (gid_t gid; account->group_count < NGROUPS_MAX && next_entry(&rest, fields, &gid);)
        if (gid != account->gid && is_member(fields[MEMBERS], account->name))
            ARENA_PUSH(arena, account->groups, account->group_count, gid);
}

int account_find(Arena *arena, const char *whose, const char *passwd, const char *group,
                 const char *user, Account *account, Error *err) {
    char *group_name = arena_strdup(arena, user);
    const char *user_name = strsep(&group_name, ":");
    *account = (Account){.home = "/", .names_group = group_name != NULL};
    if (!user_name[0] || (group_name && (!group_name[0] || strchr(group_name, ':'))))
        return fail(err, EINVAL, "a user is USER or USER:GROUP, by name or number, not \"%s\"",
                    user);
    if (!find_user(arena, passwd, user_name, account))
        return fail(err, ENOENT, "the %s's /etc/passwd has no user \"%s\"", whose, user_name);
    if (group_name && !find_group(group, group_name, &account->gid))
        return fail(err, ENOENT, "the %s's /etc/group has no group \"%s\"", whose, group_name);
    ARENA_PUSH(arena, account->groups, account->group_count, account->gid);
    if (!group_name && account->name)
        add_memberships(arena, group, account);
    return 0;
}

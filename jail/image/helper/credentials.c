// Finds a login. No message here quotes a file or a helper's output, as either may hold a secret.
#include "jail/image/helper/credentials.h"

#include "jail/base/fd.h"
#include "jail/image/helper/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TEXT = 1 << 20 };

const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *below(Arena *arena, const char *folder, const char *path) {
    return folder ? arena_printf(arena, "%s/%s", folder, path) : NULL;
}

const char *user_config_path(Arena *arena, const char *path) {
    const char *folder = variable("XDG_CONFIG_HOME");
    return below(arena, folder ? folder : below(arena, variable("HOME"), ".config"), path);
}

static const char *copy_secret(Arena *arena, const char *text) {
    return *text ? arena_copy_secret(arena, text, strlen(text)) : NULL;
}

static void set_password(Arena *arena, const char *user, const char *password,
                         Credentials *credentials) {
    if (!*password)
        return;
    size_t length = strlen(user) + 1 + strlen(password);
    char *pair = arena_alloc_secret(arena, length + 1);
    char *encoded = arena_alloc_secret(arena, (length + 2) / 3 * 4 + 1);
    stpcpy(stpcpy(stpcpy(pair, user), ":"), password);
    EVP_EncodeBlock((unsigned char *)encoded, (unsigned char *)pair, (int)length);
    credentials->basic = encoded;
    credentials->password = pair + strlen(user) + 1;
}

static bool has_login(const Credentials *credentials) {
    return credentials->basic || credentials->identity_token;
}

// Runs `PROGRAM get` with `server` on its stdin, and returns its wait status.
static int run_helper(char *program, const char *server, Buffer *output, Error *err) {
    int ends[2];
    AUTO_CLOSE int input = memfd_create("server", MFD_CLOEXEC);
    if (input < 0 || pwrite(input, server, strlen(server), 0) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot run %s", program);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    (void)signal(SIGCHLD, SIG_DFL); // if the caller ignores it, there is no status to wait for
    pid_t pid;
    char *argv[] = {program, "get", NULL};
    int code = posix_spawnp(&pid, program, &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    fd_close(&ends[1]);
    int status = 0, result = code ? -1 : buffer_read_fd(output, ends[0], MAX_TEXT);
    fd_close(&ends[0]);
    if (code)
        return fail(err, code, "cannot run %s: %s", program, strerror(code));
    if (waitpid(pid, &status, 0) < 0 || result < 0)
        return fail_errno(err, "cannot read the answer of %s", program);
    return status;
}

static int ask_helper(Arena *arena, const char *name, const char *server, Credentials *credentials,
                      Error *err) {
    if (strchr(name, '/'))
        return fail(err, EINVAL, "the name of a credential helper cannot have a slash");
    char *program = arena_printf(arena, "docker-credential-%s", name);
    AUTO_BUFFER Buffer output = {.secret = true};
    int status = run_helper(program, server, &output, err);
    if (status < 0)
        return -1;
    if (status && strstr(buffer_text(&output), "credentials not found"))
        return 0;
    json_auto_t *answer = status ? NULL : json_loadb(buffer_text(&output), output.length, 0, NULL);
    if (!json_is_object(answer))
        return fail(err, EIO, "%s failed; to see why, run: echo %s | %s get", program, server,
                    program);
    const char *user = member_text(answer, "Username"), *secret = member_text(answer, "Secret");
    if (!strcmp(user, "<token>"))
        credentials->identity_token = copy_secret(arena, secret);
    else
        set_password(arena, user, secret, credentials);
    credentials->origin = has_login(credentials) ? program : NULL;
    return 0;
}

static int read_entry(Arena *arena, const json_t *entry, Credentials *credentials, Error *err) {
    const char *auth = member_text(entry, "auth");
    credentials->identity_token = copy_secret(arena, member_text(entry, "identitytoken"));
    if (!*auth) {
        set_password(arena, member_text(entry, "username"), member_text(entry, "password"),
                     credentials);
        return 0;
    }
    char *pair = arena_alloc_secret(arena, strlen(auth) + 1), *colon;
    if (EVP_DecodeBlock((unsigned char *)pair, (const unsigned char *)auth, (int)strlen(auth)) <
            0 ||
        !(colon = strchr(pair, ':')))
        return fail(err, EINVAL, "\"auth\" is not USER:PASSWORD in base64");
    *colon = '\0';
    set_password(arena, pair, colon + 1, credentials);
    return 0;
}

// A key with a scheme stands for a whole registry. Without one, a path limits it to repositories.
static json_t *registry_member(Arena *arena, json_t *object, const char *registry) {
    const char *key;
    json_t *value = json_object_get(object, registry);
    if (value)
        return value;
    json_object_foreach(object, key, value) {
        if ((strstr(key, "://") || !strchr(key, '/')) &&
            !strcasecmp(image_registry_of_key(arena, key), registry))
            return value;
    }
    return NULL;
}

// From the repository's own key to the registry's.
static int search_entries(Arena *arena, json_t *entries, const ImageReference *reference,
                          Credentials *credentials, Error *err) {
    char *key = arena_printf(arena, "%s/%s", reference->registry, reference->repository);
    for (char *slash; (slash = strrchr(key, '/')); *slash = '\0') {
        if (read_entry(arena, json_object_get(entries, key), credentials, err) < 0)
            return -1;
        if (has_login(credentials))
            return 0;
    }
    return read_entry(arena, registry_member(arena, entries, key), credentials, err);
}

static int search_file(Arena *arena, const char *path, const ImageReference *reference,
                       Credentials *credentials, Error *err) {
    AUTO_BUFFER Buffer text = {.secret = true};
    if (buffer_read_input(&text, path, MAX_TEXT) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno(err, "cannot read it");
    if (!text.length)
        return 0;
    json_error_t error;
    json_auto_t *file = json_loadb(text.data, text.length, 0, &error);
    if (!file)
        return fail(err, EINVAL, "line %d is not valid JSON", error.line);

    const char *server = image_registry_docker_key(reference->registry);
    const char *helper = json_string_value(
        registry_member(arena, json_object_get(file, "credHelpers"), reference->registry));
    if (helper && *helper)
        return ask_helper(arena, helper, server, credentials, err);
    if (search_entries(arena, json_object_get(file, "auths"), reference, credentials, err) < 0)
        return -1;
    if (has_login(credentials))
        credentials->origin = path;
    else if (!helper && *member_text(file, "credsStore"))
        return ask_helper(arena, member_text(file, "credsStore"), server, credentials, err);
    return 0;
}

int credentials_find(Arena *arena, const ImageReference *reference, Credentials *credentials,
                     Error *err) {
    const char *only = variable("REGISTRY_AUTH_FILE"), *docker = variable("DOCKER_CONFIG");
    const char *runtime = variable("XDG_RUNTIME_DIR");
    const char *rootless = arena_printf(arena, "/run/containers/%u/auth.json", getuid());
    const char *paths[] = {
        only ? only : below(arena, docker, "config.json"),
        runtime                       ? below(arena, runtime, "containers/auth.json")
        : access(rootless, R_OK) == 0 ? rootless
                                      : NULL,
        user_config_path(arena, "containers/auth.json"),
        docker ? NULL : below(arena, variable("HOME"), ".docker/config.json"),
    };
    *credentials = (Credentials){0};
    for (size_t i = 0; i < (only ? 1 : COUNT(paths)) && !has_login(credentials); i++)
        if (paths[i] && search_file(arena, paths[i], reference, credentials, err) < 0) {
            *credentials = (Credentials){0};
            return fail_context(err, "%s", paths[i]);
        }
    return 0;
}

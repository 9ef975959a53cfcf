// Parses image references. A registry's follow Docker's grammar and defaults, and the three with a
// path are written as Podman and skopeo write them.
#include "jail/image/reference.h"

#include "jail/base/path.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#define DEFAULT_REGISTRY "docker.io"
#define DEFAULT_SERVER "registry-1." DEFAULT_REGISTRY
#define DEFAULT_OLD_NAME "index." DEFAULT_REGISTRY

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_NAME = 255, MAX_TAG = 128, MAX_PORT = 65535 };

static const char *const PATH_PREFIXES[] = {
    [IMAGE_OCI_FOLDER] = "oci:",
    [IMAGE_OCI_ARCHIVE] = "oci-archive:",
    [IMAGE_DOCKER_ARCHIVE] = "docker-archive:",
};

static const char *after_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool made_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

static bool is_hex(const char *text) {
    return strlen(text) == IMAGE_HEX_LENGTH && made_of(text, DIGITS "abcdef");
}

const char *image_digest_hex(const char *digest) {
    const char *hex = digest ? after_prefix(digest, IMAGE_DIGEST_PREFIX) : NULL;
    return hex && is_hex(hex) ? hex : NULL;
}

const char *image_typed_digest_hex(const char *text) {
    const char *rest = after_prefix(text, IMAGE_DIGEST_PREFIX), *hex = rest ? rest : text;
    return strlen(hex) >= IMAGE_SHORT_HEX && made_of(hex, DIGITS "abcdef") ? hex : NULL;
}

// Ends `text` at `separator`, which points into it or is NULL, and returns what followed.
static char *cut(char *separator) {
    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + 1;
}

static bool valid_host_name(const char *host) {
    for (const char *label = host;; label++) {
        size_t length = strspn(label, LOWER UPPER DIGITS "-");
        if (!length || label[0] == '-' || label[length - 1] == '-')
            return false;
        label += length;
        if (*label != '.')
            return !*label;
    }
}

static bool valid_registry(Arena *arena, const char *registry) {
    char *host = arena_strdup(arena, registry);
    char *bracket = *host == '[' ? strchr(host, ']') : NULL;
    const char *port = cut(strchr(bracket ? bracket : host, ':'));
    if (port && (!made_of(port, DIGITS) || *port == '0' || strtoul(port, NULL, 10) > MAX_PORT))
        return false;
    if (!bracket)
        return valid_host_name(host);
    struct in6_addr address;
    return !*cut(bracket) && inet_pton(AF_INET6, host + 1, &address) == 1;
}

// Runs of lowercase letters and digits, joined by "/", ".", "_", "__" or any number of "-".
static bool valid_repository(const char *at) {
    for (;;) {
        size_t length = strspn(at, LOWER DIGITS);
        if (!length)
            return false;
        at += length;
        if (!*at)
            return true;
        if (*at == '-')
            at += strspn(at, "-");
        else if (after_prefix(at, "__"))
            at += 2;
        else if (strchr("/._", *at))
            at++;
    }
}

static bool valid_tag(const char *tag) {
    return made_of(tag, LOWER UPPER DIGITS "_.-") && !strchr(".-", *tag) && strlen(tag) <= MAX_TAG;
}

static const char *usual_registry_name(char *registry) {
    // In a name without a dot or a port, the capitals are what makes it a registry's.
    bool keep_case = !strpbrk(registry, ".:");
    for (char *at = registry; *at && !keep_case; at++)
        *at = (char)tolower((unsigned char)*at);
    bool is_default = !strcmp(registry, DEFAULT_OLD_NAME) || !strcmp(registry, DEFAULT_SERVER);
    return is_default ? DEFAULT_REGISTRY : registry;
}

// The first component names a registry only if it could not be part of a repository's name.
static void split_registry(Arena *arena, char *name, ImageReference *reference) {
    size_t length = strcspn(name, "/");
    reference->registry = DEFAULT_REGISTRY;
    reference->repository = name;
    if (name[length] && (strcspn(name, ".:" UPPER) < length || after_prefix(name, "localhost/"))) {
        reference->repository = cut(name + length);
        reference->registry = usual_registry_name(name);
    }
    bool is_default = !strcmp(reference->registry, DEFAULT_REGISTRY);
    reference->server = is_default ? DEFAULT_SERVER : reference->registry;
    if (is_default && !strchr(reference->repository, '/'))
        reference->repository = arena_printf(arena, "library/%s", reference->repository);
}

static int parse_remote(Arena *arena, const char *text, ImageReference *reference, Error *err) {
    if (strstr(text, "://"))
        return fail(err, EINVAL, "write HOST/NAME without a scheme");
    if (is_hex(text) || image_digest_hex(text))
        return fail(err, EINVAL, "a digest needs its image's name, as in NAME@sha256:...");
    if (*text == '/' || *text == '.')
        return fail(err, EINVAL, "put oci:, oci-archive: or docker-archive: before a path");
    char *name = arena_strdup(arena, text);
    const char *digest = cut(strchr(name, '@'));
    char *last_slash = strrchr(name, '/');
    const char *tag = cut(strchr(last_slash ? last_slash : name, ':'));
    split_registry(arena, name, reference);

    if (digest && !image_digest_hex(digest))
        return fail(err, EINVAL, "a digest is sha256: and 64 lowercase hex digits");
    if (!valid_registry(arena, reference->registry))
        return fail(err, EINVAL, "the registry is not HOST or HOST:PORT");
    if (strpbrk(reference->repository, UPPER))
        return fail(err, EINVAL, "the name must be in lowercase");
    if (!valid_repository(reference->repository))
        return fail(err, EINVAL, "a name is letters and digits, joined by / . _ or -");
    if (strlen(reference->registry) > MAX_NAME || strlen(reference->repository) > MAX_NAME)
        return fail(err, EINVAL, "the name is longer than %d characters", MAX_NAME);
    if (tag && !valid_tag(tag))
        return fail(err, EINVAL, "a tag is 1 to %d letters, digits and _ . -, with no . or - first",
                    MAX_TAG);

    // Beside a digest, a tag is only a comment.
    reference->digest = digest;
    reference->tag = digest ? NULL : tag ? tag : "latest";
    reference->name = arena_printf(arena, "%s/%s%c%s", reference->registry, reference->repository,
                                   digest ? '@' : ':', digest ? digest : reference->tag);
    return 0;
}

// The path ends at the first colon, because a tag in a layout or an archive may have colons itself.
static int parse_local(Arena *arena, const char *text, const char *folder,
                       ImageReference *reference, Error *err) {
    char *path = arena_strdup(arena, text);
    const char *tag = cut(strchr(path, ':'));
    if (!*path)
        return fail(err, EINVAL, "the path is missing");
    if (tag && !made_of(tag, LOWER UPPER DIGITS "_.-:/@+"))
        return fail(err, EINVAL, "the path ends at its first colon, and what follows is no tag");
    if (folder || *path == '/')
        path = path_normalize(arena, path_join(arena, folder ? folder : "/", path));
    if (strchr(path, ':'))
        return fail(err, EINVAL, "its full path %s has a colon, which would start a tag", path);
    reference->path = path;
    reference->tag = tag;
    reference->name = arena_printf(arena, "%s%s%s%s", PATH_PREFIXES[reference->source], path,
                                   tag ? ":" : "", tag ? tag : "");
    return 0;
}

static int parse(Arena *arena, const char *text, const char *folder, ImageReference *reference,
                 Error *err) {
    for (ImageSource source = IMAGE_OCI_FOLDER; source < COUNT(PATH_PREFIXES); source++) {
        const char *rest = after_prefix(text, PATH_PREFIXES[source]);
        if (rest) {
            reference->source = source;
            return parse_local(arena, rest, folder, reference, err);
        }
    }
    const char *rest = after_prefix(text, "docker://");
    return parse_remote(arena, rest ? rest : text, reference, err);
}

int image_reference_parse(Arena *arena, const char *text, const char *folder,
                          ImageReference *reference, Error *err) {
    *reference = (ImageReference){.source = IMAGE_REGISTRY};
    if (!*text || strlen(text) >= PATH_MAX)
        return fail(err, EINVAL, "the image reference is %s", *text ? "too long" : "empty");
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return fail(err, EINVAL, "the image reference has a control character");
    if (parse(arena, text, folder, reference, err) == 0)
        return 0;
    // USER:PASSWORD@HOST/NAME is no reference, and must not be repeated in a message.
    const char *at_sign = strrchr(text, '@');
    if (reference->source == IMAGE_REGISTRY && at_sign && strchr(at_sign, '/'))
        return fail(err, EINVAL, "an image reference cannot hold a login; put it in an auth file");
    return fail_context(err, "\"%s\" is not an image reference", text);
}

const char *image_registry_of_key(Arena *arena, const char *key) {
    const char *scheme_end = strstr(key, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : key;
    return usual_registry_name(arena_strndup(arena, host, strcspn(host, "/")));
}

const char *image_registry_docker_key(const char *registry) {
    return strcmp(registry, DEFAULT_REGISTRY) ? registry : "https://" DEFAULT_OLD_NAME "/v1/";
}

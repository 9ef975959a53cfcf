#include "jail/base/path.h"

#include <string.h>

char *path_join(Arena *arena, const char *base, const char *path) {
    size_t length = strlen(base);
    if (path[0] == '/' || !length)
        return arena_strdup(arena, path);
    char *joined = arena_alloc(arena, length + strlen(path) + 2);
    char *end = stpcpy(joined, base);
    if (path[0] && base[length - 1] != '/')
        *end++ = '/';
    stpcpy(end, path);
    return joined;
}

char *path_normalize(Arena *arena, const char *path) {
    char *normal = arena_alloc(arena, strlen(path) + 2);
    size_t used = 0;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            while (used > 0 && normal[--used] != '/') {
            }
        } else if (length != 1 || path[0] != '.') {
            normal[used++] = '/';
            memcpy(normal + used, path, length);
            used += length;
        }
        path += length;
    }
    if (!used)
        normal[used++] = '/';
    normal[used] = '\0';
    return normal;
}

char *path_parent(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_strdup(arena, ".");
    return arena_strndup(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *folder, const char *path) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(folder, path, length) != 0)
        return NULL;
    if (path[length] == '/')
        return path + length + 1;
    return path[length] ? NULL : path + length;
}

static int rank(char byte) {
    if (byte == '/')
        return 1;
    return byte ? (unsigned char)byte + 1 : 0;
}

int path_compare(const char *left, const char *right) {
    while (*left && *left == *right)
        left++, right++;
    return rank(*left) - rank(*right);
}

#include "jail/image/accounts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static int read_copy(const ImageStore *store, const char *path, const char **text, Error *err) {
    AUTO_BUFFER Buffer file = {0};
    if (buffer_read_file(&file, AT_FDCWD, path, ACCOUNTS_MAX_FILE_SIZE) < 0)
        return fail_errno(err, "cannot read %s", path);
    *text = arena_strdup(store->arena, buffer_text(&file));
    return 0;
}

int image_accounts_read(const ImageStore *store, const char *digest, ImageAccounts *accounts,
                        Error *err) {
    if (read_copy(store, image_path(store, digest, "passwd"), &accounts->passwd, err) < 0)
        return -1;
    return read_copy(store, image_path(store, digest, "group"), &accounts->group, err);
}

int image_accounts_write(const ImageStore *store, const char *digest, const ImageAccounts *accounts,
                         Error *err) {
    if (image_write_file(store, image_path(store, digest, "group"), accounts->group,
                         strlen(accounts->group), err) < 0)
        return -1;
    return image_write_file(store, image_path(store, digest, "passwd"), accounts->passwd,
                            strlen(accounts->passwd), err);
}

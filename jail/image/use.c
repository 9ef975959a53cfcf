#include "jail/image/use.h"

#include "jail/base/fd.h"
#include "jail/image/catalog.h"
#include "jail/image/helper_call.h"
#include "jail/image/names.h"
#include "jail/image/sweep.h"
#include "jail/image/tree.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// One image on its way into a config.
typedef struct {
    Config *config;
    ImageStore store;
    ImageReference reference; // its name is NULL if the config gives only a digest
    const char *digest;       // NULL until it is known
    ImageName fetched;        // the name to write; its reference is NULL if there is none
    ImageDescription description;
    Account user;
    Identity ids;
} Lookup;

bool image_is_same_reference(const char *left, const char *right) {
    AUTO_ARENA Arena arena = {0};
    ImageReference a, b;
    Error ignored;
    return strcmp(left, right) == 0 ||
           (image_reference_parse(&arena, left, NULL, &a, &ignored) == 0 &&
            image_reference_parse(&arena, right, NULL, &b, &ignored) == 0 &&
            strcmp(a.name, b.name) == 0);
}

static int begin(Config *config, bool create, Lookup *lookup, Error *err) {
    Arena *arena = config->document.arena;
    const char *text = config->message->image;
    *lookup = (Lookup){.config = config, .digest = config->image.digest};
    const char *hex = image_typed_digest_hex(text);
    if (!hex && image_reference_parse(arena, text, "/", &lookup->reference, err) < 0)
        return config_blame(config, &config->message->image, err);
    if (image_store_open(arena, create, &lookup->store, err) < 0)
        return -1;
    return hex && !lookup->digest ? image_complete_digest(&lookup->store, hex, &lookup->digest, err)
                                  : 0;
}

// A local source that is gone has not changed, so what was pulled from it still serves.
static int find_by_name(Lookup *lookup, Error *err) {
    ImageName name;
    if (image_name_find(&lookup->store, &lookup->reference, &name, err) < 0)
        return -1;
    const char *stamp = image_source_stamp(lookup->store.arena, &lookup->reference);
    if (stamp && (!name.stamp || strcmp(stamp, name.stamp) != 0))
        return fail(err, ENOENT, "%s has changed since it was pulled", name.reference);
    lookup->digest = name.digest;
    return 0;
}

// Returns the hold on an image whose blobs are all there.
static int find_fetched(Lookup *lookup, Error *err) {
    if (!lookup->digest && find_by_name(lookup, err) < 0)
        return -1;
    AUTO_CLOSE int hold = image_hold(&lookup->store, lookup->digest, err);
    if (hold < 0 ||
        image_description_read(&lookup->store, lookup->digest, &lookup->description, err) < 0)
        return -1;
    return fd_take(&hold);
}

static int choose_user(Lookup *lookup, const ImageAccounts *accounts, Error *err) {
    const Config *config = lookup->config;
    const char *wanted = config->message->user ? config->message->user : lookup->description.user;
    if (account_find(lookup->store.arena, "image", accounts->passwd, accounts->group,
                     wanted ? wanted : "0", &lookup->user, err) < 0) {
        if (err->code == ENOENT)
            error_suffix(err, "give a number, as in `--user UID:GID`, or use `exec --user` for an "
                              "account that the jail has added");
        err->code = EINVAL; // here ENOENT would mean that a pull can help
        return -1;
    }
    return identity_for_image(lookup->user.uid, lookup->user.gid, !config->root_powers,
                              &lookup->ids, err);
}

static int find_tree(Lookup *lookup, Error *err) {
    ImageAccounts accounts;
    if (image_accounts_read(&lookup->store, lookup->digest, &accounts, err) < 0 ||
        choose_user(lookup, &accounts, err) < 0)
        return -1;
    Config *config = lookup->config;
    const char *ids = arena_strdup(lookup->store.arena, identity_key(&lookup->ids).text);
    if (config->image.ids && strcmp(config->image.ids, ids) != 0)
        return identity_fail_changed(config->image.ids, &lookup->ids, err);
    const char *root = image_tree_root(&lookup->store, lookup->digest, ids);
    struct stat status;
    if (lstat(root, &status) < 0)
        return fail_errno(err, "cannot open the image's files in %s", root);
    config->uid = lookup->user.uid;
    config->gid = lookup->user.gid;
    config->image = (ConfigImage){.digest = lookup->digest,
                                  .ids = ids,
                                  .env = lookup->description.env,
                                  .command = lookup->description.command,
                                  .workdir = lookup->description.workdir,
                                  .user_name = lookup->user.name,
                                  .home = lookup->user.home,
                                  .names_group = lookup->user.names_group};
    config_use_image(config, root);
    return 0;
}

int image_open(Config *config, Error *err) {
    Lookup lookup;
    AUTO_CLOSE int hold = begin(config, false, &lookup, err) < 0 ? -1 : find_fetched(&lookup, err);
    return hold < 0 || find_tree(&lookup, err) < 0 ? -1 : fd_take(&hold);
}

// A remover may take the folder away between the two steps.
static int make_and_hold(const ImageStore *store, const char *digest, Error *err) {
    for (;;) {
        if (mkdir(image_path(store, digest, ""), 0700) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot create %s", image_path(store, digest, ""));
        int hold = image_hold(store, digest, err);
        if (hold >= 0 || err->code != ENOENT)
            return hold;
    }
}

static int call_fetch(const Lookup *lookup, ImagePull options, ImageName *name, Error *err) {
    Arena *arena = lookup->store.arena;
    const char *argv[7] = {image_helper_find(arena, err), "fetch",
                           image_store_path(&lookup->store, "blobs"), name->reference};
    size_t count = 4;
    if (lookup->config->message->image_plain_http)
        argv[count++] = "--plain-http";
    if (options.progress)
        argv[count++] = "--progress";
    AUTO_JSON json_t *answer = argv[0] ? image_helper_call(argv, err) : NULL;
    if (!answer)
        return -1;
    name->digest = image_json_text(arena, answer, "manifest");
    name->source_digest = image_json_text(arena, answer, "digest");
    if (!name->digest || !image_digest_hex(name->digest) || !name->source_digest)
        return fail(err, EPROTO, "stockade-image did not say which image it fetched");
    return 0;
}

// Fetches `pinned`, or if that is NULL whatever the reference stands for now. Returns the hold.
static int fetch(Lookup *lookup, const char *pinned, ImagePull options, Error *err) {
    const ImageStore *store = &lookup->store;
    const ImageReference *reference = &lookup->reference;
    // The stamp comes first, so that a change during the fetch is noticed by the next launch.
    ImageName name = {.reference = reference->name,
                      .stamp = image_source_stamp(store->arena, reference),
                      .pulled_at = time(NULL)};
    if (pinned && reference->source == IMAGE_REGISTRY)
        name.reference = arena_printf(store->arena, "%s/%s@%s", reference->registry,
                                      reference->repository, pinned);
    if (call_fetch(lookup, options, &name, err) < 0)
        return fail_context(err, "cannot pull %s", name.reference);
    if (pinned && strcmp(pinned, name.digest) != 0)
        return fail(err, ESTALE,
                    "the jail was made with %s, which is neither stored nor in %s any more", pinned,
                    reference->name);
    lookup->digest = name.digest;
    AUTO_CLOSE int hold = make_and_hold(store, name.digest, err);
    if (hold < 0 || image_description_write(store, name.digest, err) < 0 ||
        image_description_read(store, name.digest, &lookup->description, err) < 0)
        return fail_context(err, "cannot pull %s", name.reference);
    if (!pinned)
        lookup->fetched = name;
    return fd_take(&hold);
}

// Of several who want one reference at once, the first fetches it and the others find it.
static int find_or_fetch(Lookup *lookup, int lock, ImagePull options, Error *err) {
    const char *pinned = lookup->digest, *name = lookup->reference.name;
    if (name && image_lock(lock, LOCK_KEY, name, err) < 0)
        return -1;
    if (options.again && name)
        return fetch(lookup, pinned, options, err);
    int hold = find_fetched(lookup, err);
    if (hold >= 0 || (err->code != ENOENT && err->code != EBADMSG))
        return hold;
    return name ? fetch(lookup, pinned, options, err)
                : fail(err, ENOENT, "the image %s " IMAGE_NOT_STORED, pinned);
}

// The id map depends on the jail's user, who may be known only by a name in the image's files. The
// first tree is made for root, and serves unless the user turns out to be another.
static int unpack_for_accounts(Lookup *lookup, Error *err) {
    const ImageStore *store = &lookup->store;
    Identity first;
    FreshTree tree;
    Error ignored;
    if (choose_user(lookup, &(ImageAccounts){"", ""}, &ignored) == 0)
        first = lookup->ids;
    else if (identity_for_image(0, 0, !lookup->config->root_powers, &first, err) < 0)
        return -1;
    if (image_tree_unpack(store, lookup->digest, &lookup->description, &first, &tree, err) < 0)
        return -1;
    int status = image_accounts_write(store, lookup->digest, &tree.accounts, err);
    if (status == 0)
        status = choose_user(lookup, &tree.accounts, err);
    if (status == 0 && strcmp(identity_key(&first).text, identity_key(&lookup->ids).text) == 0)
        return image_tree_install(store, lookup->digest, &first, &tree, err);
    (void)!image_delete(tree.folder, &ignored);
    return status;
}

static int find_or_unpack(Lookup *lookup, int lock, Error *err) {
    const ImageStore *store = &lookup->store;
    ImageAccounts accounts;
    FreshTree tree;
    if (image_lock(lock, LOCK_KEY, lookup->digest, err) < 0)
        return -1;
    if (image_accounts_read(store, lookup->digest, &accounts, err) < 0 &&
        (err->code != ENOENT || unpack_for_accounts(lookup, err) < 0))
        return -1;
    if (find_tree(lookup, err) == 0)
        return 0;
    if (err->code != ENOENT ||
        image_tree_unpack(store, lookup->digest, &lookup->description, &lookup->ids, &tree, err) <
            0 ||
        image_tree_install(store, lookup->digest, &lookup->ids, &tree, err) < 0)
        return -1;
    return find_tree(lookup, err);
}

int image_pull(Config *config, ImagePull options, Error *err) {
    int stored = options.again ? -1 : image_open(config, err);
    if (!options.again && (stored >= 0 || (err->code != ENOENT && err->code != EBADMSG)))
        return stored;
    Lookup lookup;
    AUTO_CLOSE int lock =
        begin(config, true, &lookup, err) < 0 ? -1 : image_lock_open(&lookup.store, err);
    if (lock < 0)
        return -1;
    Error ignored; // what cannot be deleted now is no reason to fail the pull
    if (image_lock(lock, LOCK_ALONE, NULL, &ignored) == 0)
        (void)!image_sweep_unfinished(&lookup.store, &ignored);
    if (image_lock(lock, LOCK_WORKING, NULL, err) < 0)
        return -1;
    AUTO_CLOSE int hold = find_or_fetch(&lookup, lock, options, err);
    if (hold < 0)
        return -1;
    if (find_or_unpack(&lookup, lock, err) < 0)
        return fail_context(err, "cannot use the image %s", config->message->image);
    // The name moves last, so that a pull that fails or is killed leaves it with the earlier image.
    if (lookup.fetched.reference && image_name_write(&lookup.store, &lookup.fetched, err) < 0)
        return -1;
    return fd_take(&hold);
}

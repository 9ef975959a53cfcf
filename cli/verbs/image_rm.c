// `stockade image rm` and `stockade image prune`.
#include "cli/image_view.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "jail/image/names.h"

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    ImagesView view;
    bool dry_run, json;
    Strings removed, untagged; // digests, and references
    Error failure;             // the first; its code is 0 without one
} Removal;

static void note_failure(Removal *removal, const Error *err) {
    print_message(err->text);
    if (!removal->failure.code)
        removal->failure = *err;
}

static int remove_image(Removal *removal, const StoredImage *image, Error *err) {
    const ImageStore *store = &removal->view.store;
    if (image_remove(store, image, image_check_unused, removal->dry_run, err) < 0)
        return -1;
    for (size_t i = 0; i < image->names.count; i++)
        strings_add(store->arena, &removal->untagged, image->names.items[i]);
    if (image->unpacked)
        strings_add(store->arena, &removal->removed, image->digest);
    return 0;
}

// Deletes the layers that nothing needs now, prints the report, and returns the exit status.
static int finish(Removal *removal, Error *err) {
    const Strings *removed = &removal->removed, *untagged = &removal->untagged;
    if (removal->view.exists && !removal->dry_run && image_collect(&removal->view.store, err) < 0) {
        if (err->code == EAGAIN)
            print_message("the image store is busy, so unused layers stay until the next prune");
        else
            note_failure(removal, err);
    }
    const char *failure = removal->failure.code ? removal->failure.text : NULL;
    AUTO_BUFFER Buffer text = {0};
    for (size_t i = 0; i < untagged->count; i++)
        add_line(&text, "untagged ", untagged->items[i]);
    for (size_t i = 0; i < removed->count; i++)
        add_line(&text, "removed ", removed->items[i]);
    int status = !removal->json
                     ? print_text(&text, err)
                     : print_json(json_pack("{so so sb so}", "removed",
                                            json_texts(removed->items, removed->count), "untagged",
                                            json_texts(untagged->items, untagged->count), "dry_run",
                                            removal->dry_run, "error", json_text(failure)),
                                  err);
    return status == 0 && failure ? EXIT_SETUP_FAILED : status;
}

static int remove_by_digest(Removal *removal, const char *text, Error *err) {
    const ImagesView *view = &removal->view;
    const char *hex = view->exists ? image_typed_digest_hex(text) : NULL, *digest = NULL;
    if (hex && image_complete_digest(&view->store, hex, &digest, err) < 0)
        return -1;
    const StoredImage *image = digest ? image_catalog_find(&view->catalog, digest) : NULL;
    return image ? remove_image(removal, image, err) : fail(err, ENOENT, "it " IMAGE_NOT_STORED);
}

static int remove_by_name(Removal *removal, const ImageName *name, Error *err) {
    const StoredImage *image = image_catalog_find(&removal->view.catalog, name->digest);
    if (image && image->names.count == 1 && strcmp(image->names.items[0], name->reference) == 0)
        return remove_image(removal, image, err);
    if (image_remove_name(&removal->view.store, name->reference, err) < 0)
        return -1;
    strings_add(removal->view.store.arena, &removal->untagged, name->reference);
    return 0;
}

// The catalog is read again each time, since the last removal may have changed an image's names.
static int remove_one(Removal *removal, const char *text, Error *err) {
    ImagesView *view = &removal->view;
    char folder[PATH_MAX];
    ImageReference reference;
    ImageName name;
    if (view->exists && image_catalog_read(&view->store, &view->catalog, err) < 0)
        return -1;
    if (view->exists &&
        image_reference_parse(view->store.arena, text, getcwd(folder, sizeof folder), &reference,
                              err) == 0) {
        if (image_name_find(&view->store, &reference, &name, err) == 0)
            return remove_by_name(removal, &name, err);
        if (err->code != ENOENT)
            return -1;
    }
    return remove_by_digest(removal, text, err);
}

static int rm(const Arguments *arguments, Error *err) {
    Removal removal = {.json = option_value(arguments, "json")};
    if (images_view_load(arguments->arena, &removal.view, err) < 0)
        return -1;
    for (size_t i = 0; i < arguments->operands.count; i++) {
        if (remove_one(&removal, arguments->operands.items[i], err) == 0)
            continue;
        error_prefix(err, "cannot remove the image %s", arguments->operands.items[i]);
        note_failure(&removal, err);
    }
    return finish(&removal, err);
}

const Verb image_rm_verb = {
    .name = "image rm",
    .usage = "REF... [--json]",
    .summary = "remove stored images",
    .details =
        "Removes each name, and with its last name the image. A digest, or its first 12 hex\n"
        "digits or more, removes the image with all its names. An image that a jail or a\n"
        "snapshot uses is never removed.",
    .groups = {&json_options},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = rm,
};

static const OptionGroup prune_options = {
    NULL, (const Option[]){
              {"unnamed", 0, "", "only the images whose names have all moved to newer ones", ""},
              {"dry-run", 0, "", "print what would be removed, and remove nothing", ""},
              {.name = ""},
          }};

static int prune(const Arguments *arguments, Error *err) {
    Removal removal = {.dry_run = option_value(arguments, "dry-run"),
                       .json = option_value(arguments, "json")};
    if (images_view_load(arguments->arena, &removal.view, err) < 0)
        return -1;
    for (size_t i = 0; i < removal.view.catalog.count; i++) {
        const StoredImage *image = &removal.view.catalog.items[i];
        if (image->names.count && option_value(arguments, "unnamed"))
            continue;
        // The first check spares an image that is known to be used from being locked.
        if ((image_uses_check(&removal.view.uses, image->digest, err) == 0 &&
             remove_image(&removal, image, err) == 0) ||
            err->code == EBUSY || err->code == ENOENT)
            continue;
        error_prefix(err, "cannot remove the image %s", image->digest);
        note_failure(&removal, err);
    }
    return finish(&removal, err);
}

const Verb image_prune_verb = {
    .name = "image prune",
    .usage = "[--unnamed] [--dry-run] [--json]",
    .summary = "remove the images that no jail uses",
    .details = "Removes every image that no jail, running or stopped, and no snapshot uses, with\n"
               "its layers and whatever an interrupted pull has left.",
    .groups = {&prune_options, &json_options},
    .run = prune,
};

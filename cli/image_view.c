#include "cli/image_view.h"

#include "cli/jail_view.h"
#include "cli/print.h"

#include <errno.h>
#include <string.h>

#define COLUMNS "%-*s %-12.*s %-7s %-7s %-20s "

int images_view_load(Arena *arena, ImagesView *view, Error *err) {
    *view = (ImagesView){0};
    if (image_store_open(arena, false, &view->store, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    view->exists = true;
    if (image_catalog_read(&view->store, &view->catalog, err) < 0)
        return -1;
    return image_uses_list(arena, &view->uses, err);
}

json_t *stored_image_json(const ImagesView *view, const StoredImage *image) {
    json_t *users = json_array();
    for (size_t i = 0; i < view->uses.count; i++) {
        const ImageUse *use = &view->uses.items[i];
        if (strcmp(use->digest, image->digest) == 0)
            json_array_append_new(users, json_pack("{so so}", "jail", json_text(use->jail),
                                                   "snapshot", json_text(use->snapshot)));
    }
    const char *pulled_at =
        image->pulled_at ? time_text(view->store.arena, image->pulled_at) : NULL;
    return json_pack("{ss so sI sI ss? so}", "digest", image->digest, "names",
                     json_texts(image->names.items, image->names.count), "file_bytes",
                     (json_int_t)image->file_bytes, "layer_bytes", (json_int_t)image->layer_bytes,
                     "pulled_at", pulled_at, "used_by", users);
}

// A thousand forks must not make a line of a thousand names.
static void add_users(Buffer *out, const ImagesView *view, const StoredImage *image) {
    enum { MOST_SHOWN = 3 };
    size_t count = 0;
    for (size_t i = 0; i < view->uses.count; i++) {
        const ImageUse *use = &view->uses.items[i];
        if (strcmp(use->digest, image->digest) != 0 || ++count > MOST_SHOWN)
            continue;
        buffer_add_text(out, count > 1 ? ", " : "");
        add_printable(out, use->snapshot
                               ? arena_printf(view->store.arena, "%s/%s", use->jail, use->snapshot)
                               : use->jail);
    }
    if (count > MOST_SHOWN)
        buffer_printf(out, " and %zu more", count - MOST_SHOWN);
    buffer_add_text(out, count ? "\n" : "-\n");
}

static void add_row(Buffer *out, const ImagesView *view, const StoredImage *image, const char *name,
                    int width) {
    Arena *arena = view->store.arena;
    AUTO_BUFFER Buffer shown = {0};
    add_printable(&shown, name);
    buffer_printf(out, COLUMNS, width, buffer_text(&shown), IMAGE_SHORT_HEX,
                  image_digest_hex(image->digest), rounded_size(arena, (int64_t)image->file_bytes),
                  rounded_size(arena, (int64_t)image->layer_bytes),
                  image->pulled_at ? time_text(arena, image->pulled_at) : "-");
    add_users(out, view, image);
}

void images_view_describe(Buffer *out, const ImagesView *view) {
    const StoredImage *images = view->catalog.items;
    size_t width = strlen("NAME");
    for (size_t i = 0; i < view->catalog.count; i++)
        for (size_t j = 0; j < images[i].names.count; j++)
            if (strlen(images[i].names.items[j]) > width)
                width = strlen(images[i].names.items[j]);
    buffer_printf(out, COLUMNS "USED BY\n", (int)width, "NAME", IMAGE_SHORT_HEX, "DIGEST", "FILES",
                  "LAYERS", "PULLED");
    for (size_t i = 0; i < view->catalog.count; i++) {
        if (images[i].unpacked && !images[i].names.count)
            add_row(out, view, &images[i], "-", (int)width);
        for (size_t j = 0; images[i].unpacked && j < images[i].names.count; j++)
            add_row(out, view, &images[i], images[i].names.items[j], (int)width);
    }
}

json_t *config_image_json(const Config *config) {
    if (!config->message->image)
        return json_null();
    return json_pack("{so so}", "reference", json_text(config->message->image), "digest",
                     json_text(config->image.digest));
}

void config_image_describe(Buffer *out, const Config *config) {
    if (!config->message->image)
        return;
    buffer_add_text(out, "image     ");
    add_printable(out, config->message->image);
    add_line(out, ", ",
             config->image.digest ? config->image.digest
                                  : "not stored: its user, folder and command are not known yet");
}

// `stockade image pull` and `stockade image list`.
#include "cli/image_view.h"
#include "cli/jail_options.h"
#include "cli/print.h"
#include "cli/verbs.h"

#include "jail/base/fd.h"
#include "jail/image/use.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// REF is short for --image REF.
static int load_config(const Arguments *arguments, Config **config, Error *err) {
    Arguments all = *arguments;
    const Option *image = jail_options.options;
    while (strcmp(image->name, "image") != 0)
        image++;
    if (all.operands.count && option_value(arguments, "image"))
        return fail(err, EINVAL, "give REF or --image, not both");
    if (all.operands.count)
        ARENA_PUSH(all.arena, all.given, all.given_count,
                   (Given){image, &jail_options, all.operands.items[0]});
    if (jail_options_load(&all, NULL, config, err) < 0)
        return -1;
    if (!(*config)->message->image)
        return fail(err, EINVAL, "image pull needs REF, or a config with an image");
    return 0;
}

static int pull(const Arguments *arguments, Error *err) {
    Config *config = NULL;
    if (load_config(arguments, &config, err) < 0)
        return -1;
    AUTO_CLOSE int hold =
        image_pull(config, (ImagePull){.again = true, .progress = isatty(STDERR_FILENO)}, err);
    if (hold < 0)
        return -1;
    if (option_value(arguments, "json")) {
        json_t *report = config_image_json(config);
        json_object_set_new(report, "error", json_null());
        return print_json(report, err);
    }
    AUTO_BUFFER Buffer text = {0};
    add_line(&text, "", config->image.digest);
    return print_text(&text, err);
}

const Verb image_pull_verb = {
    .name = "image pull",
    .usage = "[REF] [JAIL] [--json]",
    .summary = "fetch and unpack an image, or its newer version",
    .details =
        "Asks the source what REF stands for now, stores that image, and prints its digest.\n"
        "REF is short for --image REF. Of the other JAIL options, those for the image and its\n"
        "user count. A named jail keeps the image that it was made with.",
    .groups = {&jail_options, &json_options},
    .most_operands = 1,
    .run = pull,
};

static int list(const Arguments *arguments, Error *err) {
    ImagesView view;
    if (images_view_load(arguments->arena, &view, err) < 0)
        return -1;
    if (option_value(arguments, "json")) {
        json_t *images = json_array();
        for (size_t i = 0; i < view.catalog.count; i++)
            if (view.catalog.items[i].unpacked)
                json_array_append_new(images, stored_image_json(&view, &view.catalog.items[i]));
        return print_json(json_pack("{so sn}", "images", images, "error"), err);
    }
    AUTO_BUFFER Buffer text = {0};
    images_view_describe(&text, &view);
    return print_text(&text, err);
}

const Verb image_list_verb = {
    .name = "image list",
    .usage = "[--json]",
    .summary = "list the stored images",
    .details = "Lists each stored image with its names, its size unpacked and as layers, and the\n"
               "named jails and snapshots that use it.",
    .groups = {&json_options},
    .run = list,
};

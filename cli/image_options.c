#include "cli/image_options.h"

#include "cli/print.h"

#include "jail/base/fd.h"
#include "jail/image/use.h"
#include "jail/plan/identity.h"

#include <errno.h>
#include <unistd.h>

void image_holds_release(ImageHolds *holds) {
    while (holds->count)
        fd_close(&holds->fds[--holds->count]);
}

static int keep(ImageHolds *holds, int hold) {
    if (hold >= 0)
        holds->fds[holds->count++] = hold;
    return hold < 0 ? -1 : 0;
}

int image_prepare(Config *config, ImageHolds *holds, Error *err) {
    if (!config->message->image)
        return 0;
    return keep(holds, image_pull(config, (ImagePull){.progress = isatty(STDERR_FILENO)}, err));
}

int image_prepare_if_stored(Config *config, ImageHolds *holds, Error *err) {
    if (!config->message->image || keep(holds, image_open(config, err)) == 0)
        return 0;
    return err->code == ENOENT ? 0 : -1;
}

static int prepare_replacement(const Record *record, Config *wanted, ImageHolds *holds,
                               Error *err) {
    const Config *stored = record->config;
    const char *before = stored->message->image, *after = wanted->message->image;
    // If the new config does not come up, the record goes back to this image.
    (void)keep(holds, record_hold_image(record));
    if (before && after && image_is_same_reference(before, after))
        wanted->image.digest = stored->image.digest;
    return image_prepare(wanted, holds, err);
}

int image_prepare_named(const Store *store, const OpenOptions *options, ImageHolds *holds,
                        Error *err) {
    Config *wanted = options->config;
    Record record;
    // Any other failure is the opener's to report.
    if (record_read(store, &record, err) < 0)
        return err->code == ENOENT && wanted ? image_prepare(wanted, holds, err) : 0;
    if (options->replace)
        return prepare_replacement(&record, wanted, holds, err);
    if (options->exact && record_compare(store, &record, wanted, err) < 0)
        return -1;
    // This brings back an image that was deleted by hand. A changed id map matters only if the jail
    // has to wake, and then its supervisor says so.
    if (image_prepare(record.config, holds, err) < 0)
        return err->code == EXDEV ? 0 : -1;
    // The jail may be removed before it is opened, and is then made again from this config.
    if (!options->exact || !wanted->message->image)
        return 0;
    wanted->image.digest = record.config->image.digest;
    return image_prepare(wanted, holds, err);
}

void image_warn_if_faked(const Config *config) {
    Identity ids;
    if (config->root_powers && identity_for_image(0, 0, false, &ids, &(Error){0}) == 0 &&
        ids.mode == IDS_FAKED)
        print_message("warning: " IDS_FAKED_WARNING);
}

// What an image's own settings mean for a config.
#include "jail/config/config.h"

void config_use_image(Config *config, const char *tree) {
    const Stockade__Config *message = config->message;
    for (size_t i = 0; i < config->mount_count; i++)
        if (config->mounts[i].role == ROLE_ROOTFS)
            config->mounts[i].src = tree;
    // Whoever brings a workspace means to work in it.
    bool brings_workspace = message->workspace && message->workspace->src;
    if (config->image.workdir && !message->cwd && !brings_workspace)
        config->cwd = config->image.workdir;
}

DefaultCommand config_default_command(const Config *config) {
    const Stockade__Config *message = config->message;
    const ConfigImage *image = &config->image;
    if (message->n_command || !image->command.count)
        return (DefaultCommand){.argv = message->command, .count = message->n_command};
    // A CMD such as ["python", "app.py"] counts on its WORKDIR, whatever the workspace.
    return (DefaultCommand){image->command.items, image->command.count,
                            message->cwd ? NULL : (char *)image->workdir, true};
}

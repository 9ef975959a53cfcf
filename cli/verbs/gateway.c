// Not for users: how a supervisor replaces a network gateway that has died.
#include "cli/verbs.h"

#include "jail/launch/network_gateway.h"

static int gateway(const Arguments *arguments, Error *err) {
    return gateway_main(arguments->arena, err);
}

const Verb gateway_verb = {
    .name = "gateway",
    .usage = "",
    .details = "Internal: stockade runs this to replace a jail's network gateway.",
    .run = gateway,
};

// The link between a filtered jail and its gateway: a veth pair whose far end lies in a second,
// otherwise empty namespace, where every address is local. No packet can go further. The gateway's
// listeners are there, so they take no port from the jail.
#pragma once

#include "jail/base/error.h"

// Builds the link from the network namespace `jail`, and leaves the caller at its far end, in the
// jail's user namespace. `*ipv6` says whether the link has IPv6.
int veth_build(int jail, bool *ipv6, Error *err) MUST_CHECK;

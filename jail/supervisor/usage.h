// What a running jail uses of the machine.
#pragma once

#include "jail/launch/launch.h"

#include "client.pb-c.h"

// From the cgroup, else from the host's /proc below init. It is bounded, and asks init nothing.
void usage_measure(const Jail *jail, Stockade__Usage *usage);

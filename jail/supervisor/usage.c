#include "jail/supervisor/usage.h"

void usage_measure(const Jail *jail, Stockade__Usage *usage) {
    (void)jail;
    stockade__usage__init(usage);
}

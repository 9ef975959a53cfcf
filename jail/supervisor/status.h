// The answer to `inspect`.
#pragma once

#include "jail/supervisor/clients.h"

void status_serve(Client *client, Arena *arena, const Stockade__Inspect *inspect);

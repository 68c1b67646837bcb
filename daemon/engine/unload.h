/* Unloads modules once nothing refers to their kernels: no flight, graph or timing sample. */
#ifndef ENGINE_UNLOAD_H
#define ENGINE_UNLOAD_H

#include "daemon/engine/engine.h"

/* Starts the unloads that no flight holds up any more. No flight may be open. */
void unloads_review(struct engine *engine);

#endif

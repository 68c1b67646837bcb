/* Runs brief steps one after another by refilling ready-made graphs, which costs the host a
 * fraction of what launching them does. One after another is an order that suits any DAG. */
#ifndef ENGINE_CHAIN_H
#define ENGINE_CHAIN_H

#include "daemon/engine/flight.h"

/* For the body of the engine's segment. */
void chain_run(struct flight *flight);
/* With no flight. The driver keeps about 10 KiB for each node, and a chain that has once been
 * refilled with another function stays a fifth slower. */
void chains_free(struct engine *engine);

#endif

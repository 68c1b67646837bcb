/* Linked into a worker with --wrap, this has its engine behave as if another user were present. It
 * then cuts submissions by time, and the tests need no second user, which only root could be. */
#include "daemon/engine/engine.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
void __real_engine_share(struct engine *engine, bool contended, bool held);
void __wrap_engine_share(struct engine *engine, bool contended, bool held);

void __wrap_engine_share(struct engine *engine, bool contended, bool held)
{
    (void)contended;
    __real_engine_share(engine, true, held);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

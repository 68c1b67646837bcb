/* Reads what a worker says, and believes none of it unchecked. */
#ifndef SUPERVISOR_WORKERS_REPORTS_H
#define SUPERVISOR_WORKERS_REPORTS_H

#include "daemon/supervisor/workers/worker.h"

/* Reads once, and says whether there may be more. Nonsense kills the worker. */
bool reports_read(struct worker *worker);

#endif

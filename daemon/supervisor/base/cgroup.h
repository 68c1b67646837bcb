/* What a unit, a container or a Slurm allocation lets the daemon and its workers have. */
#ifndef SUPERVISOR_BASE_CGROUP_H
#define SUPERVISOR_BASE_CGROUP_H

#include <stdint.h>

/* The least `memory.max` of our cgroup v2 and those above it, or UINT64_MAX. libuv 1.44 reads only
 * version 1, and later ones miss a limit that is set above the process's own group. */
uint64_t cgroup_memory_limit(void);

#endif

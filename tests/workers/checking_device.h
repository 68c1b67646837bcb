/* A device that distrusts its caller. It answers to the name "host" and runs the host device's
 * modules, in a seeded random order among the ops that are ready. It fails, with GPUTASK_FAULT and
 * a text that starts "checking device: ", when
 *
 *  - two ops touch the same bytes, not both reading and not both accumulating, and nothing orders
 *    them: no stream, event or graph edge, and no signal that reached() had shown before the later
 *    one was enqueued. The text goes on "unordered conflict", whatever order the ops ran in;
 *  - a rule in device.h is broken.
 *
 * Fresh memory holds garbage. The environment, as it is when the device is opened, sets the rest:
 *
 *   GPUTASK_CHECK_SEED=n          Of all random choices. Default 1.
 *   GPUTASK_CHECK_STALL=1         Work advances only inside poll(), and `polled` is true. A kernel
 *                                 that never ends then hangs the caller.
 *   GPUTASK_CHECK_SINGLE_QUEUE=1  Work runs strictly in the order of submission, across streams.
 *   GPUTASK_CHECK_DROP_WAIT=n     Ignores the nth stream wait, from 1; or all of them, for 0.
 *   GPUTASK_CHECK_DROP_EDGE=n     The same for the edges given to graph_create().
 *   GPUTASK_CHECK_KERNEL_NS=n     What elapsed_ns() reports for each kernel between two events.
 *                                 Default: 2 us or 100 us, in seeded spells.
 *   GPUTASK_CHECK_LATE=n          The nth elapsed_ns() reports 100 times as much; or all, for 0.
 *   GPUTASK_CHECK_FAIL=call:n     Fails the nth such call, from 1; or all of them, for 0.
 *                                 memory_map, host_register: GPUTASK_NO_MEMORY
 *                                 module_load, function_find: GPUTASK_COMPILE
 *                                 routines_load: GPUTASK_UNSUPPORTED
 *                                 stream_create, event_create, graph_create: NULL
 *                                 run, graph_launch: the device fails with GPUTASK_FAULT
 *                                 The text is "checking device: CALL was told to fail".
 *   GPUTASK_CHECK_MEMORY=bytes    memory_total, past which memory_map() fails.
 *
 * A value that makes no sense fails the opening. Closing aborts if objects are left, or if the
 * device has failed and poll() has not told anybody. */
#ifndef WORKERS_CHECKING_DEVICE_H
#define WORKERS_CHECKING_DEVICE_H

#include "daemon/device/device.h"

struct device *checking_device_open(struct error *error);

#endif

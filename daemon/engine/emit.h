/* Turns a checked task into a step of the segment, with its buffers' addresses. */
#ifndef ENGINE_EMIT_H
#define ENGINE_EMIT_H

#include "daemon/engine/timing.h"
#include "daemon/engine/turn.h"

/* These three are for a kernel, a copy or a fill. */
enum duration emit_duration(const struct task *task);
enum outcome emit(struct turn *turn, const struct task *task);
/* The same if its buffers are known to be on the device. */
void emit_placed(struct turn *turn, const struct task *task);
enum outcome emit_call(struct turn *turn, const struct task *task, int32_t *status);
/* A copy between part of a buffer and registered memory. */
void emit_transfer(struct flight *flight, struct buffer *buffer, uint64_t offset, uint64_t size,
                   device_address host, bool upload);
/* The device's test of a loop; see device_loop_test. */
void emit_loop_test(struct flight *flight, struct buffer *condition, struct buffer *state,
                    device_address report, bool first);

#endif

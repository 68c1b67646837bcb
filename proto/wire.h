/* The frame format and the limits that both sides enforce. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include <stdint.h>

struct frame_header {
    uint32_t size; /* Of the payload. */
    uint32_t type;
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are sent as they lie in memory");

enum {
    WIRE_VERSION = 2,

    WIRE_MAX_HELLO = 1024,
    WIRE_MAX_FRAME = 2 << 20,    /* Of any payload but a module's. */
    WIRE_MAX_MODULE = 256 << 20, /* With its headers; the frame may have WIRE_MAX_FRAME more. */
    WIRE_MAX_INLINE = 32 << 10,
    WIRE_MAX_BALLAST = 128 << 10,
    WIRE_MAX_BODY = 1 << 20, /* Of a map. */
    WIRE_MAX_NAME = 255,     /* Of a buffer, a label or a map's operand. */
    WIRE_MAX_ORIGIN = 1023,

    WIRE_MAX_ID = 1 << 22, /* Live handles of each kind. */
    WIRE_MAX_MAPS = 4096,
    WIRE_MAX_ACCESSES = 4096,
    WIRE_MAX_ARGUMENT_BYTES = 32764,
    WIRE_MAX_LOOP_DEPTH = 16,
};

/* The types of a launch's arguments, beside those of scalars. */
enum { WIRE_ARGUMENT_BYTES = 0, WIRE_ARGUMENT_ADDRESS = 30, WIRE_ARGUMENT_TYPE_SHIFT = 24 };

#define WIRE_FIRST_NOTICE 64 /* Requests from this number on need no credit. */
#define WIRE_MAX_BUFFER_BYTES (UINT64_C(1) << 48)
#define WIRE_NOT_PASSED UINT32_MAX

#endif

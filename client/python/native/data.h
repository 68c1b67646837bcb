/* Buffers and their contents. */
#ifndef NATIVE_DATA_H
#define NATIVE_DATA_H

#include "client/python/native/connection.h"

method do_buffer_create, do_buffer_destroy, do_buffer_layout, do_upload, do_download, do_copy,
    do_swap, do_fill, do_save, do_trace, do_snapshot, do_named_create, do_named_open,
    do_named_remove, do_named_list;
/* Keeps the text as a snapshot, under one of the two highest keys. _session.py has them too. */
gputask_printer keep_output;

#endif

libgputask(3)

# NAME

libgputask - run GPU tasks through the gputask daemon

# SYNOPSIS

*#include <gputask.h>*

*cc* _program.c_ *$(pkg-config --cflags --libs gputask)*

# DESCRIPTION

A client adds tasks to a batch, and says which buffers each reads and writes.
The daemon overlaps what it can, and gives the result of running them in order.
The header is the reference for each call.

```
gputask_connect(NULL, &gpu);
gputask_upload(gpu, x, xs);
gputask_launch(gpu, axpy, gputask_threads(n, 256),
               GPUTASK_ARGS(gputask_i32(n), gputask_f64(2),
                            gputask_read(x), gputask_rw(y)));
gputask_download(gpu, y, ys);
if (gputask_sync(gpu) != GPUTASK_OK)
    fprintf(stderr, "%s\\n", gputask_error(gpu));
```

*gputask_submit*() closes a batch and gives a ticket for *gputask_wait*().
*gputask_sync*() does both. An event loop polls *gputask_fd*(), and calls
*gputask_poll*().

The library never exits, prints or handles a signal. It starts threads only to
copy large transfers, during its calls. One thread
at a time may use a client. A forked child must connect anew.

# ERRORS

A call that can fail returns a *gputask_status*, and *gputask_error*() has the
message. A batch's result is its first failure in program order. A task that
fails spoils the buffers that it was to write, until they are replaced whole.

# ENVIRONMENT

*GPUTASK_SOCKET*
	The daemon to use. Without it, that is the system's if one is installed,
	and otherwise a private one, started on demand.

# COMPATIBILITY

A program that follows this manual keeps working with later releases. Where one
breaks it for its users' gain, the changelog gives the upgrade step.

# SEE ALSO

*gputask*(1), *gputaskd*(8), _/usr/share/doc/gputask/docs/library.md_,
_/usr/share/doc/libgputask-dev/examples_

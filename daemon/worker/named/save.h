/* Writes named buffers to their file when the daemon stops. It blocks, since the worker is idle and
 * has nothing else left to do. */
#ifndef WORKER_NAMED_SAVE_H
#define WORKER_NAMED_SAVE_H

#include "daemon/device/device.h"
#include "daemon/worker/named/file.h"

struct saver;

/* Adds the bytes that it writes to `*progress`. NULL on failure. */
struct saver *saver_create(struct saved_file *file, struct device *device,
                           _Atomic uint64_t *progress, struct error *error);
/* Stores the record, and with SAVED_CONTENTS the contents at `address`. If those cannot be written,
 * the record says why. Failures go to the log. */
void saver_add(struct saver *saver, struct saved_record record, device_address address);
/* Waits for the disk, and frees the saver. */
void saver_finish(struct saver *saver);

#endif

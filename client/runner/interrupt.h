/* Catches Ctrl-C and similar signals, so that there is time to remove temporary files. */
#ifndef RUNNER_INTERRUPT_H
#define RUNNER_INTERRUPT_H

#include "client/job/failure.h"

/* `cancels` says whether a job ends with the command. */
void interrupt_catch(bool cancels);
/* Sets the failure if a signal has asked the command to end. */
bool interrupted(struct failure *failure);

#endif

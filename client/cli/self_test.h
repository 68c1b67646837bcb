/* Small jobs by which `doctor` checks that a device works. */
#ifndef CLI_SELF_TEST_H
#define CLI_SELF_TEST_H

#include "client/job/failure.h"

/* Compiles and runs a map. */
bool self_test_kernels(gputask_client *client, struct failure *failure);
/* Multiplies matrices and factors one, which takes two libraries. */
bool self_test_algebra(gputask_client *client, struct failure *failure);

#endif

/* gputask-worker, in the four roles that the daemon starts it for. */
#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "daemon/compile/program.h"
#include "daemon/worker/process/roles.h"
#include "proto/control.pb-c.h"

int main(int argc, char **argv)
{
    /* A file size limit, which holds for shared memory too, becomes an ordinary failure. */
    signal(SIGXFSZ, SIG_IGN);
    if (argc >= 2 && strcmp(argv[1], "--compile") == 0)
        return program_compiler_main(argc - 2, argv + 2);

    /* Some kernels name a process after the descriptor that it was run through. */
    prctl(PR_SET_NAME, "gputask-worker");
    /* A worker that is stopped, or stuck in the driver, would not see its socket close. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    struct stat status;
    if (fstat(CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER, &status) == 0) {
        if (argc == 3 && strcmp(argv[1], "--list") == 0)
            return list_devices(CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER,
                                strcmp(argv[2], "host") != 0);
        if (argc >= 2 && strcmp(argv[1], "--nvml-monitor") == 0)
            return nvml_serve(CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER, argv + 2);
        bool is_first = argc == 3 && strcmp(argv[1], "--first") == 0;
        if (is_first && S_ISSOCK(status.st_mode))
            list_devices_first(CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER,
                               strcmp(argv[2], "host") != 0);
        if ((argc == 1 || is_first) && S_ISSOCK(status.st_mode))
            return serve(CONTROL__DESCRIPTOR__DESCRIPTOR_NUMBER);
    }
    errx(EX_USAGE, "this program is started by gputaskd, not by hand");
}

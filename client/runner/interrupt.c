#include "client/runner/terminal.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t caught;
static gputask_status meaning;

/* The signal may come just before a call starts to wait. The alarm interrupts that wait too. */
static void note(int number)
{
    if (!caught)
        caught = number;
    alarm(1);
}

void interrupt_catch(bool cancels)
{
    struct sigaction action = {.sa_handler = note};
    struct sigaction hangup;

    meaning = cancels ? GPUTASK_CANCELLED : GPUTASK_INTERRUPTED;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    /* nohup is to be respected. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

bool interrupted(struct failure *failure)
{
    if (!caught)
        return false;
    fail_status(failure, meaning, "interrupted");
    failure->exit_status = EX_SIGNAL + caught;
    return true;
}

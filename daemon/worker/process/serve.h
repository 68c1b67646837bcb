/* Carries out the supervisor's orders in a worker process: see proto/control.proto. */
#ifndef WORKER_PROCESS_SERVE_H
#define WORKER_PROCESS_SERVE_H

/* Runs until the supervisor closes `control_socket`, and returns the exit status. */
int serve(int control_socket);

#endif

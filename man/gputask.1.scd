gputask(1)

# NAME

gputask - run, queue and watch work on shared GPUs

# SYNOPSIS

*gputask* _verb_ [_flag_...] [_operand_...]

# DESCRIPTION

*gputask* queues any program until a GPU has memory for it, and runs job files of
GPU tasks:

```
gputask exec --memory 20G -- python train.py
gputask run heat.yaml
id=$(gputask submit heat.yaml) && gputask wait "$id"
```

It uses the server's *gputaskd*(8) if one is installed, and otherwise starts a
private one. Results go to standard output, and everything else to standard
error. *gputask* _verb_ *--help* lists a verb's flags.

# JOB FILES

*gputask-job*(5) describes the file _job_.

*run* _job_
	Run the job now, and wait. Ctrl-C cancels it.

*check* _job_
	Validate the job and its inputs, and run nothing.

*graph* _job_ [*--output* _file_] [*--boxes* _n_]
	Print the tasks' dependencies as DOT, or draw them into an _.svg_, _.png_ or _.pdf_
	file, folded into at most _n_ boxes.

All three take *--set*, and *run* and *submit* take the rest:

*--set* _name_*=*_value_
	Set a parameter.

*--device* _device_
	*host*, *host:*_N_, *cuda*, *cuda:*_N_, *GPU-*_uuid_ or *MIG-*_uuid_.

*--executor* *auto*|*stream*|*graph*
	How tasks reach the device. All give the same result.

*--priority* *low*|*normal*|*high*
	Among your own work.

*--timeout* _time_
	End the job after that long.

*--isolated*
	Use a worker of its own, without named buffers.

*--trace* _file_
	Write when each task ran, for Perfetto or Chrome.

# THE QUEUE

*submit* _job_ [*--name* _name_] [*--after* _id_,...]
	Queue a job file with a copy of its inputs, and print its id. With *--after* it
	starts once those jobs have completed, and reads the files that they wrote.

*exec* *--memory* _size_ | *--exclusive* [*--gpus* _n_] [*--detach*] *--* _command_...
	Wait for that much memory on each GPU, or for whole GPUs, run any command
	there, and exit with its status. *--detach* prints an id and goes on in the
	background. It also takes *--device*, *--timeout*, *--name* and *--after*.
	The memory is reserved, but not enforced. When the command exits, all the
	processes that it started are ended. Tasks that the command sends run on
	its device, within its memory.

*wait* _id_...
	Wait, write the job's outputs, then print and exit as *run* would.

*cancel* _id_... | *--client* _pid_
	End jobs, whether they wait or run, or the connections of a program.

*jobs*
	List your jobs.

*show* _id_
	Show a job's times, usage and error, or why it waits.

*logs* [*--follow*] _id_
	Print what a detached command has written.

*forget* _id_... | *--finished*
	Delete finished jobs, with their results and logs. A result or log that you
	have not fetched with *wait* or *logs* is deleted in no other way.

# DATA AND STATE

*buffers* [*get* _name_ _file_ | *put* _name_ _file_ | *rm* _name_]
	List, save, fill or remove your named buffers. Without *--device*, the
	list, *get* and *rm* look on every device.

*status* [*--watch*]
	Show your limits, the devices, users, clients and queue, once or each second.

*metrics* [*--output* _file_]
	Report the use of each device and by each user, for Prometheus.

*doctor*
	Say what is wrong with this set-up, and how to mend it.

# FOR ADMINISTRATORS

Administrators may see and end anyone's jobs. *jobs --all* lists them all, and *--user*
_user_ chooses whose. With ids, it refuses a job that is not that user's.
*cancel --user* _user_ alone ends all of that user's jobs and clients, and drops
their named buffers.

*drain* [*--device* _device_] [*--wait*] [*--force*]
	Start nothing new until *resume*, across restarts too. *--wait* names what
	holds the devices, and returns once nothing does. *--force* ends it all.

*resume* [*--device* _device_]
	Start work again. When this ends a drain of all devices, those that were
	also drained by name stay so.

# COMMON FLAGS

*--socket* _path_
	Use the daemon at _path_ and no other. The default is *$GPUTASK_SOCKET*.

*--json*
	Report as JSON. Later releases may add keys, and take none away.

*--help*, *--version*
	Print that, and exit.

Sizes are binary: *512M*, *1.5G*. Times are *500ms*, *30s*, *5m* or *2h*. Flags
must be spelt in full.

# EXIT STATUS

[[ 0
:[ Done
|  1
:  The job failed
|  64
:  Bad usage
|  65
:  A bad job file or input
|  66
:  A missing file
|  69
:  No daemon, or no such device
|  73
:  An output cannot be written
|  75
:  Over a limit, or drained
|  77
:  Not allowed
|  124
:  Timed out
|  130
:  Interrupted

# SEE ALSO

*gputask-job*(5), *gputaskd*(8), *libgputask*(3), and _training.md_ and
_command.md_ in _/usr/share/doc/gputask/docs_

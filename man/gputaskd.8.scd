gputaskd(8)

# NAME

gputaskd, gputask-worker - share GPUs among processes and users

# SYNOPSIS

*gputaskd* [_flag_...]

# DESCRIPTION

*gputaskd* learns each client's user from the socket, and passes the connection
to a *gputask-worker* that runs as that user and holds the GPU context. It keeps
the quotas, the shares of device time and the queue of jobs, and never loads the
GPU driver or a user's code itself.

It stays in the foreground and logs to standard error. As root it serves every
user that *gputask.conf*(5) allows; otherwise it serves only its own user.

Under systemd it is *gputask.service*, and takes its socket from
*gputask.socket*. *gputask-devices.service* first loads *nvidia-uvm* and makes
the device nodes.

# FLAGS

Flags override the file.

*--config* _file_
	The configuration. The default is *$GPUTASK_CONFIG*, or none.

*--socket* _path_
	Where to listen.

*--state* _folder_
	Where to keep the queue and the users' files.

*--device* _list_
	*cuda* for every GPU, or a list of *cuda:*_N_, *GPU-*_uuid_, *MIG-*_uuid_,
	*host* and *host:*_N_.

*--worker* _path_
	The worker program. The default is *$GPUTASK_WORKER*, or the one beside
	*gputaskd*.

*--check-config*
	Print the configuration as it is understood, and exit. Without a file, that
	is the defaults. It does not check that the devices exist.

*--private*
	Detach, and exit when idle. The library passes this.

*--help*, *--version*
	Print that, and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. A bad file changes nothing.

*SIGTERM*, *SIGINT*
	Let running work finish for a bounded time, save the named buffers in the
	state folder, and exit.

*SIGUSR1*
	Serve as usual, and exit as soon as there is no client, job or named buffer.
	An upgrade sends this.

# EXIT STATUS

0 after an orderly stop, 64 for a bad flag, 69 if a device is missing or the
socket is in use, 73 if the socket cannot be made or the state folder is unsafe,
and 78 for a bad configuration.

# FILES

_/etc/gputask/gputask.conf_
	The service's configuration.

_/run/gputask/socket_
	Where clients find the service.

_/var/lib/gputask_
	The service's queue, saved named buffers, and each user's compile cache.

# SEE ALSO

*gputask*(1), *gputask.conf*(5), and _administration.md_ and _security.md_ in
_/usr/share/doc/gputask/docs_

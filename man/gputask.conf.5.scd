gputask.conf(5)

# NAME

gputask.conf - the configuration of gputaskd

# DESCRIPTION

The service reads _/etc/gputask/gputask.conf_: _key_ *=* _value_ lines under
section headings, with comments after *#* or *;*. An unknown or repeated key is
an error that gives its line. *systemctl reload gputask* applies a change,
except to *socket*, *state* and *devices*.

Sizes are binary, in any letter case: *512M*, *1.5G*, *2GiB*. Memory may be a
percentage. Times are *500ms*, *30s*, *5m*, *2h* or *7d*. *none* means no
limit. *gputaskd --check-config* prints the defaults.

# [daemon]

*socket*
	Where to listen. Under systemd, *gputask.socket* decides instead.

*state*
	The folder for the queue and the users' files.

*devices*
	*cuda* for every GPU, or a list of *cuda:*_N_, *GPU-*_uuid_, *MIG-*_uuid_,
	*host* and *host:*_N_. If one is missing, the daemon does not start.

*device-memory*
	The most to hand out on each device.

*host-memory*
	The most host memory for all users together. The default is 75% of the
	machine's, or a user's own *host-memory* if that is more.

*context-memory*
	What each worker is charged for its GPU context. The default is an estimate.

*retention*
	How long a finished job is kept once its result and log have been fetched.
	*M* is refused here, since it could mean months.

*idle-exit*
	How long a worker stays when it holds nothing.

*grace*
	How long cancelled or abandoned work may go on before its worker is ended,
	and how long a stop waits for running work.

*allow*
	The users and *@*_groups_ that are served. The default is everyone.

*admins*
	Who may see and end anyone's work, beside root and the daemon's owner.

# [limits]

Each applies to one user, across all their clients, workers and jobs.

*memory*
	Memory on each device.

*host-memory*
	Host memory for transfers, and for buffers that were moved off the device. A
	percentage is of the machine's memory, or of what the daemon's cgroup allows
	if that is less.

*clients*
	Connections at once.

*jobs*, *running*
	Jobs that are queued, and jobs that run at once.

*spool*
	Disk for the inputs and results of queued jobs.

*time*
	The longest that a job or one kernel may run. A job that asks for more is
	refused.

*weight*
	The share of a device's time when users compete for it.

# [user NAME], [group NAME]

Any key of *[limits]*, for one user or for each member of a group. Groups
apply in the order of the file, and a user's own section last.

# EXAMPLE

```
[daemon]
devices = cuda
allow = @gpu

[limits]
memory = 40G

[user alice]
weight = 2
```

# SEE ALSO

*gputaskd*(8), _/usr/share/doc/gputask/docs/configuration.md_

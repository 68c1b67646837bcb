# shellcheck shell=bash
# What the checks are written in. Any command that fails ends the run.

config=/etc/gputask/gputask.conf

as() {
  setpriv --reuid "$1" --regid "$1" --init-groups env -i -C "/home/$1" HOME="/home/$1" \
    PATH=/usr/bin "${@:2}"
}

same() {
  [[ $1 == "$2" ]] || { echo "got '$1', not '$2'"; false; }
}

exits_with() {
  local status=0
  "${@:2}" || status=$?
  same "$status" "$1"
}

eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 0.5
  done
}

property() {
  systemctl show --value --property "$1" gputask.service
}

has() {
  same "$(property "$1")" "$2"
}

# The pid comes first: until there is a new one, "active" may still speak of the old daemon.
runs_anew() {
  local daemon
  daemon=$(property MainPID)
  ((daemon != 0 && daemon != $1)) && has ActiveState active
}

logged() {
  journalctl --sync
  grep -q "$1" <(journalctl --unit gputask.service)
}

worker_of() {
  gputask status --json | jq -e "first(.workers[] | select(.uid == $(id -u "$1")) | .pid)"
}

job_is() {
  same "$(gputask show --json "$1" | jq -r .state)" "$2"
}

can_sum() {
  same "$(as "$1" gputask run /check/sum.yaml)" 'total = 5050'
}

inode() {
  stat --dereference --format %i "$1"
}

# set_key SECTION KEY VALUE
set_key() {
  sed -i -e "/^$2 =/d" -e "/^\[$1\]/a $2 = $3" "$config"
}

has_a_client() {
  gputask status --json | jq -e "any(.workers[]; .uid == $(id -u "$1") and .clients > 0)"
}

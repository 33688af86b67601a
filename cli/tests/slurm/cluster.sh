#!/usr/bin/env bash
# cluster.sh COMMAND...: runs a command beside a Slurm of its own, with one node of 4 CPUs.
#
# The daemons live in new namespaces. Their network has only loopback, so their ports are free and
# out of anyone's reach, and the kernel ends every process there when this script ends.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "$1" != --isolated ]; then
  isolated=(unshare --net --uts --pid --mount-proc --fork --kill-child)
  skip() {
    echo "SKIPPED: $1" >&2
    exit 77
  }
  for program in munged slurmctld slurmd sbatch ip ss; do
    command -v $program >/dev/null || skip "no $program; install slurm-wlm, munge and iproute2"
  done
  "${isolated[@]}" true || skip "the test's Slurm needs root, for namespaces of its own"

  cluster=$(mktemp -d)
  trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$cluster"' EXIT
  # Settings for a real cluster must not reach this one.
  unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SINFO_@}"
  export SLURM_CONF=$cluster/slurm.conf
  setpriv --pdeathsig KILL "${isolated[@]}" bash "$0" --isolated "$@" &
  wait $!
  exit
fi

cluster=$(dirname "$SLURM_CONF")
trap '[ $? = 0 ] || tail -n 20 "$cluster"/*.log >&2' EXIT

# await WHAT COMMAND...: the limit is only there to end a test that has already failed.
await() {
  local deadline=$((SECONDS + 180))
  until "${@:2}"; do
    ((SECONDS < deadline)) || { echo "gave up waiting for $1" >&2; return 1; }
    sleep 0.2
  done
}
export -f await

# Slurm listens at the address of the host's name, and glibc resolves no name for it while
# 127.0.0.1 is the only address.
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo

mkdir "$cluster"/{state,spool}
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=localhost Default=YES
END

mungekey --create --keyfile "$cluster/munge.key"
# Without --force, munged wants a socket that every user can reach.
munged --foreground --force --key-file "$cluster/munge.key" --socket "$cluster/munge.socket" \
  --pid-file "$cluster/munged.pid" --seed-file "$cluster/munged.seed" &>"$cluster/munged.log" &
await munged test -s "$cluster/munged.pid"
slurmctld -D &>"$cluster/slurmctld.log" &
slurmd -D -N localhost &>"$cluster/slurmd.log" &
is_idle() { [ "$(sinfo --noheader --format=%t)" = idle ]; }
await "the node" is_idle

listening=$(ss --no-header --listening --numeric --tcp --udp | awk '{print $5}' | sort | xargs)
if [ "$listening" != "127.0.0.1:6817 127.0.0.1:6818" ]; then
  echo "the controller and the node should be alone, on loopback, but found: $listening" >&2
  exit 1
fi

"${@:2}"

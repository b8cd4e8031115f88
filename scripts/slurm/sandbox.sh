#!/bin/sh
# Usage: sandbox.sh COMMAND...
# Runs the command beside a one-node Slurm that nothing else can see, and that ends with it.
set -eu
PATH=$PATH:/usr/sbin:/sbin

stop() {
    echo "test-slurm: $*" >&2
    exit 1
}

isolated() {
    unshare --mount --pid --net --uts --ipc --mount-proc --kill-child "$@"
}

# Only the first process of a new PID namespace goes past this block.
if [ $$ != 1 ] || [ -z "${SANDBOX:-}" ]; then
    for program in slurmctld slurmd sbatch munged mungekey unshare ip; do
        command -v $program >/dev/null || stop "$program is missing. On Debian:" \
            "apt install slurmctld slurmd slurm-client munge util-linux iproute2"
    done
    [ -d /etc/slurm ] || stop "this needs a Slurm that reads its config from /etc/slurm."
    isolated true 2>/dev/null || stop "this needs root, with the right to make namespaces."
    sandbox=$(mktemp -d)
    trap 'rm -rf "$sandbox"' EXIT
    trap 'exit 1' HUP INT TERM
    # An empty environment, since SLURM_* and SBATCH_* variables may describe a real cluster.
    isolated env -i PATH="$PATH" LANG=C.UTF-8 SANDBOX="$sandbox" sh "$0" "$@"
    exit
fi

export HOME="$SANDBOX" TMPDIR="$SANDBOX" SLURM_CONF=/etc/slurm/slurm.conf
mkdir "$SANDBOX/slurm" "$SANDBOX/slurm/state" "$SANDBOX/slurm/spool"
cp "$(dirname "$0")/slurm.conf" "$SANDBOX/slurm"
# SLURM_CONF does not reach srun inside a job, so the config has to be at the default place.
mount --bind "$SANDBOX/slurm" /etc/slurm
# A network namespace does not hide the host's Unix sockets.
mount -t tmpfs tmpfs /run
hostname localhost
ip link set lo up
# glibc tells Slurm that there is no IPv4 while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

mungekey --keyfile /etc/slurm/munge.key
munged --key-file /etc/slurm/munge.key --socket /etc/slurm/munge.socket \
    --pid-file /etc/slurm/munge.pid --seed-file /etc/slurm/munge.seed --log-file /etc/slurm/munge.log
slurmctld -L /etc/slurm/slurmctld.log
slurmd -L /etc/slurm/slurmd.log
timeout 60 sh -c 'until sinfo --noheader --format %T | grep -qx idle; do sleep 1; done' ||
    stop "Slurm did not start. $(tail /etc/slurm/*.log)"
"$@"

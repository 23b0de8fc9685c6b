#!/usr/bin/env bash
# Runs a sweep on a Ray cluster made of the job's nodes. See docs/cluster.md.
# Usage, with pinnsweep's environment active: sbatch [SBATCH OPTIONS] scripts/slurm.sbatch SWEEP [RUN OPTIONS]
#SBATCH --job-name=pinnsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

# Ray listens on the cluster's network, so it admits only holders of this token. srun passes it on.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
RAY_TMPDIR=$(mktemp -d /tmp/ray-XXXXXX)  # short, since Ray's sockets go inside
export RAY_TMPDIR OMP_NUM_THREADS=1
echo '{}' > "$RAY_TMPDIR/ray_bootstrap_config.yaml"  # with this in its home, Ray probes no cloud metadata address

head=$SLURMD_NODENAME
port=$((20000 + SLURM_JOB_ID % 10000))
trap 'kill $(jobs -p) 2> /dev/null || true; wait; rm -rf "$RAY_TMPDIR"' EXIT

PYTHONUSERBASE=$(python -m site --user-base || true) HOME=$RAY_TMPDIR \
    ray start --head --port="$port" --include-dashboard=false --num-cpus="$SLURM_CPUS_ON_NODE" --block &
until [[ -f $RAY_TMPDIR/ray/ray_current_cluster ]]; do
    kill -0 $!  # ends the job if the head has failed
    sleep 1
done
address=$(< "$RAY_TMPDIR/ray/ray_current_cluster")

# The sweep starts at once, and the other nodes get work as they join.
if ((others = SLURM_JOB_NUM_NODES - 1)); then
    # shellcheck disable=SC2016  # each node expands its own count
    srun --nodes="$others" --ntasks="$others" --exclude="$head" --cpu-bind=none --kill-on-bad-exit=0 \
        bash -c 'exec ray start --address="$0" --num-cpus="$SLURM_CPUS_ON_NODE" --block' "$address" &
fi

pinnsweep run "$@" --address "$address" &
driver=$!
# Shortly before the time limit, stop and queue again. The next start resumes from the store.
trap 'kill "$driver"; wait "$driver" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$driver"

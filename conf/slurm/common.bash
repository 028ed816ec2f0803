# shellcheck shell=bash disable=SC2034
# What Slurm's prolog and epilog share. It sets `tenant`, `members` and the operator's settings.
PATH=/usr/local/bin:/usr/bin:/bin # Slurm sets none

# Slurm logs nothing that a hook prints, and takes a prolog that a signal has ended for a success.
# So the script runs again as a child, whose output goes to syslog.
if [[ ! ${ROCEGATE_IS_CHILD-} ]]; then
    set +e
    ROCEGATE_IS_CHILD=yes "$0" 2>&1 | logger --size 4096 --tag "rocegate-${0##*/}[$SLURM_JOB_ID]"
    exit "${PIPESTATUS[0]}"
fi

fail() { echo "$*" >&2 && exit 1; }

# Usage: member add|remove TENANT ARGUMENTS...
member() {
    # shellcheck disable=SC2086 # they are several words
    rocegate member "$1" "$policy" "${@:2}" --json $options
}

# Usage: stored_members TENANT
stored_members() {
    local access shown
    # `tenant show` takes only the options for etcd.
    access=$(sed -E 's/--(expect|timeout)[=[:space:]]+[^[:space:]]+//g' <<<"$options")
    # shellcheck disable=SC2086 # they are several words
    shown=$(rocegate tenant show "$policy" "$1" --json $access 2>&1) ||
        [[ $shown == *'"result":"absent"'* ]] || fail "$shown"
    grep -oP '\{"name":"\K[^"]+' <<<"$shown" || (($? == 1))
}

policy='' join='' nodes='*' grace=86400 options=''
settings=$(sed '1s/^\xef\xbb\xbf//; s/\r$//' /etc/rocegate/slurm.conf)
eval "$settings"
[[ $policy && $nodes ]] || fail "policy and nodes must not be empty in /etc/rocegate/slurm.conf"
[[ $grace =~ ^(0|[1-9][0-9]*|unlimited)$ ]] || fail "grace must be seconds or unlimited, not $grace"
# A list in Slurm's own notation, such as gpu-[1-16], would leave most nodes without a partition.
[[ $nodes != *[],\ ]* ]] || fail "nodes must be one pattern, such as gpu-* or @(gpu|dgx)-*"

# The components of a heterogeneous job share one partition.
prefix=job-$SLURM_CLUSTER_NAME-
tenant=$prefix${SLURM_HET_JOB_ID:-$SLURM_JOB_ID}

members=()
names=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
for name in $names; do
    # shellcheck disable=SC2053 # it is a pattern
    [[ $name != $nodes ]] || members+=("$name")
done
((${#members[@]})) || { echo "none of $SLURM_JOB_NODELIST matches $nodes" && exit 0; }

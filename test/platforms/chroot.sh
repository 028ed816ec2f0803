#!/bin/bash
# Debian systems in folders, for devtools/platforms. The checkout is copied to /src/rocegate.

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . ||
        { echo "This machine's apt knows no Debian mirror; run apt-get update." >&2 && false; }
}

# Usage: make_chroot SUITE ROOT
make_chroot() {
    local suite=$1 root=$2 mirror
    [[ ! -d $root/src ]] || return 0
    mirror=$(debian_mirror)
    mkdir -p "$root"
    unshare --mount eatmydata debootstrap --variant=minbase "$suite" "$root" "$mirror" \
        &>"$root.bootstrap.log" || { tail "$root.bootstrap.log" >&2 && false; }
    apt-config dump | sed -nE '/^Acquire::(https?::Proxy|Check-|Languages)/Ip' \
        >"$root/etc/apt/apt.conf.d/host"
    cp /etc/hosts "$root/etc/hosts"
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/quick"
    # No package may start a service.
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    mkdir "$root/src"
}

# Only files whose content changed get a new time, so any checkout can continue the last build.
# Of a package build, only the objects are kept.
# Usage: copy_checkout ROOT
copy_checkout() {
    rsync --recursive --links --perms --checksum --delete \
        --exclude={/.git,'/build*','/obj-*',__pycache__} ./ "$1/src/rocegate"
    [[ ! -d ../shared/public ]] || rsync --archive --mkpath ../shared/public "$1/src/shared/"
}

# Its mounts and processes are in namespaces that end with the command. The folder becomes the
# root of that mount namespace, since a test that enters the namespace would leave a mere chroot.
# Usage: in_chroot ROOT [NAME=VALUE...] COMMAND...
in_chroot() {
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount --propagation private --pid --kill-child bash -ec '
        mount --bind "$0" "$0"
        mount -t proc proc "$0/proc"
        mount -t tmpfs run "$0/run"
        mount --rbind /sys "$0/sys"
        mount --rbind /dev "$0/dev"
        cd "$0"
        pivot_root . mnt
        hash -r
        umount --lazy /mnt
        env --ignore-environment --chdir=/src/rocegate \
            IN_CHROOT=yes HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin \
            ${http_proxy:+"http_proxy=$http_proxy"} "$@"
        exit' "$@"
}

#!/bin/sh
# The lab guests' `storage` command: a disk of 1 MiB over each of NVMe-oF, NFS/RDMA and iSER.
set -eu

server=${SERVER:-192.0.2.2}
nqn=nqn.2024-01.org.example:lab
iqn=iqn.2024-01.org.example:lab
nvmet=/sys/kernel/config/nvmet
lio=/sys/kernel/config/target
tpg=$lio/iscsi/$iqn/tpgt_1
fileio=$lio/core/fileio_0/disk

# The client has each disk as /disks/PROTOCOL. Its device appears a moment after the login.
link_device() {
    until device=$(find /dev -name "$2" | grep .) && head -c 1 "$device" >/dev/null 2>&1; do
        sleep 0.1
    done
    ln -s "$device" "/disks/$1"
}

# The server keeps each disk as /srv/PROTOCOL/disk.
make_disk() {
    mkdir -p "/srv/$1"
    mount -t tmpfs tmpfs "/srv/$1"
    truncate -s 1M "/srv/$1/disk"
}

serve_nvme() {
    subsystem=$nvmet/subsystems/$nqn
    mkdir "$subsystem" "$subsystem/namespaces/1" $nvmet/ports/1
    echo 1 >"$subsystem/attr_allow_any_host"
    echo 1 >"$subsystem/namespaces/1/buffered_io" # tmpfs has no direct I/O
    printf /srv/nvme/disk >"$subsystem/namespaces/1/device_path"
    echo 1 >"$subsystem/namespaces/1/enable"
    echo rdma >$nvmet/ports/1/addr_trtype
    case $server in *:*) echo ipv6 ;; *) echo ipv4 ;; esac >$nvmet/ports/1/addr_adrfam
    echo "$server" >$nvmet/ports/1/addr_traddr
    echo 4420 >$nvmet/ports/1/addr_trsvcid
    ln -s "$subsystem" $nvmet/ports/1/subsystems/
}

unserve_nvme() {
    rm $nvmet/ports/1/subsystems/$nqn
    rmdir $nvmet/ports/1 $nvmet/subsystems/$nqn/namespaces/1 $nvmet/subsystems/$nqn
}

attach_nvme() {
    echo "transport=rdma,traddr=$server,trsvcid=4420,nqn=$nqn,nr_io_queues=1,queue_size=16,\
reconnect_delay=1,keep_alive_tmo=30" >/dev/nvme-fabrics
    link_device nvme 'nvme*n1'
}

detach_nvme() { echo 1 | tee /sys/class/nvme/*/delete_controller >/dev/null; }

serve_nfs() {
    mount -t nfsd nfsd /proc/fs/nfsd
    echo "-3 +4" >/proc/fs/nfsd/versions # version 4 needs no rpcbind
    echo 10 >/proc/fs/nfsd/nfsv4gracetime # the shortest that it accepts
    echo "rdma 20049" >/proc/fs/nfsd/portlist
    echo 2 >/proc/fs/nfsd/threads
    # These are the answers that rpc.mountd would give for fsid=0,insecure,no_subtree_check.
    never=2147483647
    echo "nfsd 192.0.2.1 $never client" >/proc/net/rpc/auth.unix.ip/channel
    echo "client /srv/nfs $never $((0x2402)) 0 0 0" >/proc/net/rpc/nfsd.export/channel
    printf '%s\n' "client 1 \\x00000000 $never /srv/nfs" >/proc/net/rpc/nfsd.fh/channel
}

unserve_nfs() {
    echo 0 >/proc/fs/nfsd/threads
    umount /proc/fs/nfsd
}

attach_nfs() {
    mkdir -p /mnt
    mount -t nfs4 -o "vers=4.1,proto=rdma,port=20049,addr=$server,clientaddr=192.0.2.1" \
        "$server:/" /mnt
    ln -s /mnt/disk /disks/nfs
    # Unlike the other initiators, this one logs nothing when it loses its connection.
    echo 1 >/sys/kernel/debug/tracing/events/rpcrdma/xprtrdma_disconnect/enable
}

detach_nfs() { umount /mnt; }

serve_iser() {
    mkdir -p $fileio
    echo fd_dev_name=/srv/iser/disk,fd_dev_size=1048576 >$fileio/control
    echo 1 >$fileio/enable
    mkdir -p $tpg/lun/lun_0 "$tpg/np/$server:3260"
    ln -s $fileio $tpg/lun/lun_0/disk
    echo 1 >"$tpg/np/$server:3260/iser"
    echo 0 >$tpg/attrib/authentication
    echo 0 >$tpg/attrib/demo_mode_write_protect
    echo 1 >$tpg/attrib/generate_node_acls
    echo 1 >$tpg/enable
}

unserve_iser() {
    echo 0 >$tpg/enable
    rm $tpg/lun/lun_0/disk
    rmdir "$tpg/np/$server:3260" $tpg/lun/lun_0 $tpg $lio/iscsi/$iqn $fileio
}

iscsi_node() { iscsiadm -m node -T $iqn -p "$server:3260,1" -I iser "$@"; }

start_iscsid() {
    mkdir -p /etc/iscsi /run/lock
    echo root:x:0:0::/:/bin/sh >/etc/passwd
    echo "InitiatorName=$iqn-client" >/etc/iscsi/initiatorname.iscsi
    echo "node.session.cmds_max = 32" >/etc/iscsi/iscsid.conf
    setsid iscsid -f >/tmp/iscsid.log 2>&1 &
    until grep -q ISCSIADM /proc/net/unix; do sleep 0.1; done
    iscsi_node -o new
}

attach_iser() {
    pidof iscsid >/dev/null || start_iscsid
    iscsi_node --login
    link_device iser 'sd?'
}

detach_iser() { iscsi_node --logout; }

serve() {
    load-modules target
    [ -d $nvmet ] || mount -t configfs configfs /sys/kernel/config
    make_disk "$1"
    "serve_$1"
}

unserve() {
    "unserve_$1"
    umount -l "/srv/$1"
}

attach() {
    load-modules initiator
    mkdir -p /disks
    "attach_$1"
}

detach() {
    rm "/disks/$1"
    "detach_$1"
}

# Overwrites the disk with new data and reads it back, until /tmp/stop exists.
# Direct I/O keeps the page cache from answering. Each pass prints its data's checksum.
exercise() {
    while :; do
        head -c 131072 /dev/urandom >"/tmp/$1.data"
        dd if="/tmp/$1.data" of="/disks/$1" bs=32K oflag=direct conv=notrunc status=none
        dd if="/disks/$1" bs=32K count=4 iflag=direct status=none | cmp - "/tmp/$1.data"
        md5sum <"/tmp/$1.data"
        [ ! -e /tmp/stop ] || return 0
    done
}

checksum() { head -c 131072 "/srv/$1/disk" | md5sum; }

action=${1-}
case $action:${2-} in
serve:?* | unserve:?* | attach:?* | detach:?* | exercise:?* | checksum:?*)
    shift
    for protocol; do "$action" "$protocol"; done
    ;;
*)
    echo "On the server: storage serve|unserve|checksum PROTOCOL...
On the client: storage attach|detach|exercise PROTOCOL...
PROTOCOL is nvme, nfs or iser." >&2
    exit 2
    ;;
esac

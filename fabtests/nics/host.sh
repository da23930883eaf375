# shellcheck shell=bash
# Made-up hosts, for a script that has a mount namespace of its own.  Their files
# lie over the kernel's, in the formats of Linux's sysfs-class-infiniband.

# put FOLDER [FILE TEXT]...
put() {
	local folder=$1
	mkdir -p "$folder"
	for ((; $# > 2; )); do
		echo "$3" >"$folder/$2"
		shift 2
	done
}

# A /dev in which files can be made.
own_dev() {
	local name
	mkdir dev
	mount -t tmpfs none dev
	mkdir dev/{shm,pts}
	for name in null zero full random urandom; do touch dev/$name; done
	for name in null zero full random urandom shm pts; do mount --rbind /dev/$name dev/$name; done
	ln -s /proc/self/fd dev/fd
	ln -s pts/ptmx dev/ptmx
	mount --move dev /dev
}

# host [CPUS:DISTANCES]... starts a host without NICs that has those NUMA nodes.
# A node given as - is offline.
host() {
	local node number=0 online=
	[[ $(stat -f -c %T /sys/class) == tmpfs ]] || own_dev
	mount -t tmpfs none /sys/class
	mount -t tmpfs none /sys/bus
	mount -t tmpfs none /sys/devices/system/node
	put /sys/class/net/lo mtu 65536 address 00:00:00:00:00:00
	rm -rf /dev/infiniband
	mkdir /dev/infiniband
	cards=0
	for node; do
		if [[ $node != - ]]; then
			put /sys/devices/system/node/node$number cpulist "${node%:*}" distance "${node#*:}"
			online+=${online:+,}$number
		fi
		number=$((number + 1))
	done
	[[ -z $online ]] || put /sys/devices/system/node online "$online"
}

# port DEVICE NUMBER adds a port.  The variables state, rate, link, prefix and
# manager may shape it.
port() {
	local folder=/sys/class/infiniband/$1/ports/$2
	put "$folder" state "${state:-4: ACTIVE}" rate "${rate:-400 Gb/sec (4X NDR)}" \
		link_layer "${link:-InfiniBand}" sm_lid "${manager:-0x1}"
	put "$folder/gids" 0 "${prefix:-fe80:0000:0000:0000}:a088:c203:00$((10 + cards)):000$2"
	[[ ${link-} == Ethernet ]] || return 0
	put "$folder/gid_attrs/ndevs" 0 "eth$cards"
	put "/sys/class/net/eth$cards" mtu 9000 address "a0:88:c2:00:00:$((10 + cards))"
}

# nic DEVICE NODE adds a card with one port, on PCI bus 0x10 if it is the first,
# 0x11 if the second, and so on.  The variable type may shape it too.
nic() {
	put "/sys/class/infiniband/$1" node_type "${type:-1: CA}" fw_ver 28.39.1002
	put "/sys/class/infiniband/$1/device" numa_node "$2" \
		uevent $'DRIVER=mlx5_core\nPCI_CLASS=20700\nPCI_ID=15B3:1021\nPCI_SUBSYS_ID=15B3:0041\n'"PCI_SLOT_NAME=0000:$((10 + cards)):00.0"
	put "/sys/class/infiniband_verbs/uverbs$cards" ibdev "$1"
	# MPICH crashes unless hwloc finds the card too.
	put /sys/bus/pci/devices/0000:$((10 + cards)):00.0 class 0x020700 vendor 0x15b3 device 0x1021
	: >"/dev/infiniband/uverbs$cards"
	port "$1" 1
	cards=$((cards + 1))
}

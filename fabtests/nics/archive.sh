# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034 # tap.sh sets variables, and the cases use ours
# The archive of util/archive/pack.

archive=$build/fabtests/nics/${0##*/}.tar.gz

# Other tests are using the build.
pack_archive() {
	rm -f "$archive"
	! command -v dpkg-query >/dev/null || "$top/util/archive/pack" --build "$build" --as-built "$archive" >&2
}

# Sets $unpacked to its folder, and $hidden to the words that run a command where
# the system lacks the libraries of libfabric, verbs and UCX.
unpack_archive() {
	[[ -e $archive ]] || skip 'needs dpkg'
	mkdir "it's here"
	tar -C "it's here" -xf "$archive"
	unpacked="$PWD/it's here/weft-check"
	# shellcheck disable=SC2016 # for that shell to expand
	hidden=(unshare --mount bash -ec '
		for file in /usr/lib/*/{lib{fabric,ibverbs,rdmacm,mlx5,efa,nl-,psm,uc[mpst].}*,libibverbs,ucx} /etc/libibverbs.d; do
			if [[ -d $file ]]; then
				mount -t tmpfs none "$file"
			elif [[ -f $file && ! -L $file ]]; then
				mount --bind /dev/null "$file"
			fi
		done
		exec "$@"' hidden)
}

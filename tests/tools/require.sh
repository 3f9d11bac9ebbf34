#!/bin/sh
# Usage: require.sh python PROGRAM|lab|vm|viewers. Installs what is missing on Debian, and names it anywhere else.
set -eu
PATH=$PATH:/usr/sbin:/sbin
missing=
options=
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}
in_podman_folder() { ls /usr/lib/podman/"$1" || ls /usr/libexec/podman/"$1"; }

if [ "$1" = python ]; then
    need python3-venv "$2" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
    need git command -v git
elif [ "$1" = vm ]; then
    options=--no-install-recommends
    need qemu-system-x86 command -v qemu-system-x86_64
    need e2fsprogs command -v debugfs
elif [ "$1" = viewers ]; then
    options=--no-install-recommends
    need chromium command -v chromium
    need gnumeric command -v ssconvert
else
    for program in podman runc mmdebstrap iptables catatonit; do need $program command -v $program; done
    need openssh-client command -v ssh
    need iproute2 command -v ip
    need nftables command -v nft
    need apt-utils command -v apt-ftparchive
    need netavark in_podman_folder netavark
    need aardvark-dns in_podman_folder aardvark-dns
    need debian-archive-keyring ls /usr/share/keyrings/debian-archive-trixie-automatic.gpg
    [ "$(id -u)" = 0 ] || need sudo command -v sudo
fi
[ -n "$missing" ] || exit 0

if ! grep -qx 'ID=debian' /etc/os-release 2>/dev/null; then
    echo "This machine lacks what Debian packages as:$missing (Python must be 3.11 or later). Install them, then run this again." >&2
    exit 1
fi
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq $options $missing >/dev/null

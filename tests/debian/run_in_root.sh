#!/bin/sh
# Usage: run_in_root.sh ROOT UID:GID HOME COMMAND...
# Runs COMMAND in the system at ROOT, which is read-only, with the host's directory HOME at the same
# path. Call it as root in a new mount namespace, so that the mounts end with it.
set -eu
root=$1 user=$2 home=$3
shift 3
mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs tmpfs "$root/dev/shm"
mkdir -p "$root$home"
mount --bind "$home" "$root$home"
for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
  if [ -e "$file" ]; then mount --bind -o ro "$file" "$root$file"; fi
done
exec chroot --userspec="$user" "$root" env --chdir="$home" HOME="$home" "$@"

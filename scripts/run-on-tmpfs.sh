#!/usr/bin/env bash
# run-on-tmpfs.sh COMMAND...
# Runs COMMAND with TMPDIR in memory, if this user can create a mount namespace. The tests create
# and delete many small files, and spend much of their time waiting for a disk.
set -euo pipefail

# /dev/shm would need no privilege, but may be small or forbid execution. The sandbox also treats
# paths under /tmp specially, and the tests must cover that.
unshare --mount mount -t tmpfs tmpfs /tmp 2>/dev/null || exec "$@"
directory=$(mktemp -d /tmp/XXXX)
trap 'rmdir "$directory"' EXIT
# shellcheck disable=SC2016 # the inner shell expands these
TMPDIR=$directory unshare --mount sh -c 'mount -t tmpfs tmpfs "$TMPDIR" && exec "$@"' sh "$@"

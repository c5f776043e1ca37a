#!/usr/bin/env bash
# install-sandbox.sh TOOLS
# Installs the sandbox, into TOOLS/usr/bin if it cannot be installed system-wide.
set -euo pipefail
tools=$1
cd "$(dirname "$0")/.."
source scripts/system.sh
PATH=$PATH:$tools/usr/bin

if [ "$(uname)" != Linux ]; then
  exec scripts/install-sandbox-runtime.sh "$tools"
fi

if ! has_command bwrap && ! install_packages bubblewrap; then
  unpack_package bubblewrap "$tools"
  echo "To run proofbot outside make, first: export PATH=\$PATH:$tools/usr/bin" >&2
fi

probe_bubblewrap() { bwrap --unshare-all --unshare-user --ro-bind / / true; }

if ! probe_bubblewrap 2>/dev/null &&
  grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
  # Ubuntu 24.04 denies user namespaces to programs that have no AppArmor profile.
  echo "Allowing only bubblewrap to create user namespaces until the next boot" >&2
  run_as_root apparmor_parser --replace --skip-cache scripts/bwrap.apparmor
fi
probe_bubblewrap

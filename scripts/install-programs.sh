#!/usr/bin/env bash
# install-programs.sh NAME...
# Installs each named system package that is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/system.sh

is_installed() {
  case $1 in
    postgresql) has_command pg_ctl || compgen -G '/usr/lib/postgresql/*/bin/pg_ctl' >/dev/null ;;
    chromium) has_command chromium || has_command chromium-browser ;;
    *) has_command "$1" ;;
  esac
}

exit_code=0
for name; do
  if ! is_installed "$name" && ! install_packages "$name"; then
    echo "Could not install $name: this requires root or sudo, and apt, dnf, pacman or brew." >&2
    exit_code=1
  fi
done
exit $exit_code

#!/usr/bin/env bash
# install-sandbox-runtime.sh TOOLS
# Installs sandbox-runtime, the sandbox for macOS, into TOOLS/usr/bin. The tests run it on Linux too.
set -euo pipefail
tools=$1
cd "$(dirname "$0")/.."
source scripts/system.sh
PATH=$PATH:$tools/usr/bin

has_command rg || install_packages ripgrep
has_command socat || install_packages socat
package=@anthropic-ai/sandbox-runtime@0.0.84
options=(--silent --global --prefix "$tools/usr")
# An srt elsewhere on PATH is the user's own. The one in TOOLS follows the version in `package`.
if ! has_command srt || [ "$(command -v srt)" = "$tools/usr/bin/srt" ]; then
  if ! npm list "${options[@]}" "$package" >/dev/null &&
    ! npm install "${options[@]}" --ignore-scripts --engine-strict "$package"; then
    echo "Could not install $package: this requires Node.js 26 and access to npm's registry." >&2
    exit 1
  fi
fi

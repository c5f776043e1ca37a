#!/usr/bin/env bash
# install-python.sh VENV [REQUIREMENTS]
# Creates VENV, an absolute path, on the Python that .python-version names, which is downloaded into
# VENV/python if the machine lacks it. With REQUIREMENTS, installs those and this checkout.
set -euo pipefail
venv=$1 requirements=${2:-}
cd "$(dirname "$0")/.."
source scripts/system.sh
version=$(<.python-version)

# Prints the path of a CPython, 3.10 or later, that can run the installers. The first python3 on PATH
# can be older, or PyPy, if a job selected it for the repository's checks.
find_bootstrap_interpreter() (
  # In this checkout, a version manager's shim fails if `version` is not installed.
  cd /
  for candidate in python3 /usr/bin/python3; do
    "$candidate" -I -c 'import sys
assert sys.version_info >= (3, 10) and sys.implementation.name == "cpython"
print(sys.executable)' 2>/dev/null && return
  done
  echo python3
)
python=$(find_bootstrap_interpreter)

# pip only fetches the installers. uv installs the rest several times faster.
pip=("$python" -m pip)
if ! "$python" -c 'import pip' 2>/dev/null; then
  if install_packages python3-pip; then
    # The package serves the system's Python, which need not be the first on PATH.
    if /usr/bin/python3 -c 'import pip' 2>/dev/null; then python=/usr/bin/python3; fi
    pip=("$python" -m pip)
  elif has_command "$python" && unpack_package python3-pip "$venv/tools"; then
    pip=(env "PYTHONPATH=$venv/tools/usr/lib/python3/dist-packages" "${pip[@]}")
  else
    echo "Proofbot needs python3 with pip. Install them, and try again." >&2
    exit 1
  fi
fi

# install_with_pip NAME: installs requirements/NAME.txt into VENV/NAME.
install_with_pip() {
  PIP_ROOT_USER_ACTION=ignore "${pip[@]}" install --quiet --disable-pip-version-check --no-compile \
    --only-binary :all: --upgrade --target "$venv/$1" --require-hashes -r "requirements/$1.txt"
}

install_with_pip installer

# uv reads neither pip's settings nor, by default, the system's certificates.
index=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$("${pip[@]}" config get global.index-url 2>/dev/null || true)}}
if [ -n "$index" ]; then export UV_DEFAULT_INDEX=$index; fi
uv() { "$venv/installer/bin/uv" --quiet --system-certs --no-python-downloads "$@"; }

# has_required_version INTERPRETER
has_required_version() {
  [ "$("$1" -I -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

# Prints the path of an installed interpreter of `version`, on PATH or in a runner's tool cache.
find_interpreter() {
  local candidate
  uv python find --system --no-project "$version" 2>/dev/null && return
  for candidate in "${RUNNER_TOOL_CACHE:-/nonexistent}/Python/$version".*/*/bin/python3; do
    if has_required_version "$candidate"; then echo "$candidate" && return; fi
  done
  return 1
}

download_interpreter() {
  echo "Downloading Python $version from conda-forge into $venv/python" >&2
  # An interrupted download leaves an incomplete prefix.
  rm -rf "${venv:?}/python"
  install_with_pip bootstrap &&
    PYTHONPATH=$venv/bootstrap "$python" scripts/download-python.py "$version" "$venv/python" &&
    rm -r "${venv:?}/bootstrap"
}

if ! has_required_version "$venv/bin/python"; then
  if ! interpreter=$(find_interpreter); then
    interpreter=$venv/python/bin/python3
    if ! download_interpreter; then
      echo "Proofbot needs Python $version: put python$version on PATH, for example with" \
        "\`uv python install $version\`, and try again." >&2
      exit 1
    fi
  fi
  # Removes the packages of another Python version, and the Makefile's stamps for them.
  if [ -f "$venv/pyvenv.cfg" ]; then rm -rf "${venv:?}"/{bin,lib,lib64,pyvenv.cfg,*.stamp}; fi
  uv venv --allow-existing --no-project --python "$interpreter" "$venv"
fi

if [ -n "$requirements" ]; then
  uv pip install --python "$venv" --no-deps --require-hashes -r "$requirements"
  # Always, because the script that it writes names the entry point's module.
  uv pip install --python "$venv" --no-deps --no-build-isolation --reinstall -e .
fi

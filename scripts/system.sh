# shellcheck shell=bash
# Installs programs with the system's package manager. The other scripts source this file.

has_command() { command -v "$1" >/dev/null; }

run_as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif ! has_command sudo; then
    return 1
  elif [ -t 0 ]; then
    sudo "$@"
  else
    sudo --non-interactive "$@"
  fi
}

install_with_apt() {
  run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=120 "$@" >/dev/null
}

install_packages() {
  echo "Installing $*" >&2
  if has_command apt-get; then
    # An update takes longer than most installs, so it runs only if an install fails.
    install_with_apt "$@" 2>/dev/null ||
      { run_as_root apt-get update -qq && install_with_apt "$@"; }
  elif has_command dnf; then
    run_as_root dnf install -qy "${@/%postgresql/postgresql-server}"
  elif has_command pacman; then
    run_as_root pacman -S --needed --noconfirm "${@/%python3-pip/python-pip}"
  elif has_command brew; then
    brew install --quiet "${@/%python3-pip/python}"
  else
    return 1
  fi
}

# unpack_package PACKAGE DIRECTORY: extracts a Debian package, without root.
unpack_package() (
  has_command apt-get && mkdir -p "$2/apt/lists/partial" && cd "$2/apt" || exit
  echo "Unpacking $1 into $2" >&2
  apt_options=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
  # Update hooks require root, but their failure does not affect the package lists.
  apt-get "${apt_options[@]}" update 2>/dev/null
  apt-get "${apt_options[@]}" download "$1" && dpkg --extract "$1"_*.deb .. && rm -r "$PWD"
)

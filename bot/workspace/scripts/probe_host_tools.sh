# Input: packages, and python_name, which is the preferred interpreter.
# Prints "PACKAGE version TEXT" for each package that the host provides, after a line
# "PACKAGE program NAME COMMAND" for each program that needs a wrapper. A version manager's shim
# needs one: in a checkout, it would obey files such as .python-version and select another version.

# print_program NAME ARGUMENT...
print_program() {
  echo "$package program $1 $(shift; printf '%q ' "$@")"
}

# print_programs DIRECTORY NAME...
print_programs() {
  local name
  for name in "${@:2}"; do
    if [[ -x $1/$name ]]; then print_program "$name" "$1/$name"; fi
  done
}

# print_version ARGUMENT...
print_version() {
  local output
  output=$("$@") && echo "$package version ${output%%$'\n'*}"
}

probe_python() {
  local name path source='import ensurepip, os, pip, ssl, sys; print(os.path.realpath(sys.executable))'
  path=$("$python_name" -c "$source" || python3 -c "$source") || return
  for name in python python3 "${path##*/}"; do print_program "$name" "$path"; done
  for name in pip pip3; do print_program "$name" "$path" -m pip; done
  print_version "$path" --version
}

probe_postgresql() {
  local path
  # Debian does not put the server on PATH.
  path=$(command -v postgres || printf '%s\n' /usr/lib/postgresql/*/bin/postgres | tail -n 1)
  path=$(realpath "$path") && [[ -x ${path%/*}/psql ]] || return
  print_programs "${path%/*}" postgres initdb pg_ctl psql pg_isready pg_dump pg_dumpall \
    pg_restore createdb createuser dropdb dropuser
  print_version "$path" --version
}

probe_package() {
  local path
  case $package in
    python | postgresql) "probe_$package" ;;
    nodejs)
      path=$(node -p process.execPath) && [[ -x ${path%/*}/npm ]] || return
      print_programs "${path%/*}" node npm npx
      print_version "$path" --version
      ;;
    go)
      path=$(go env GOROOT)/bin || return
      print_programs "$path" go gofmt
      print_version "$path/go" version
      ;;
    rust)
      path=$(rustc --print sysroot)/bin && [[ -x $path/cargo ]] || return
      print_programs "$path" rustc rustdoc rustfmt cargo cargo-fmt cargo-clippy clippy-driver
      print_version "$path/rustc" --version
      ;;
    ruby)
      path=$(ruby -e 'print RbConfig::CONFIG["bindir"]') && [[ -x $path/bundle ]] || return
      print_programs "$path" ruby gem bundle bundler
      print_version "$path/ruby" --version
      ;;
    openjdk)
      # Maven and Gradle prefer JAVA_HOME to PATH.
      path=${JAVA_HOME:+$JAVA_HOME/bin/}
      print_programs "${path%/}" java javac jar javadoc
      print_version "${path}javac" --version
      ;;
    maven) print_version mvn --batch-mode --quiet --version ;;
    gradle) print_version eval 'gradle --version | grep ^Gradle' ;;
    conda-compilers)
      # conda-forge's Go and Ruby call the compilers by the names that they were built with.
      for name in cc c++ cpp gcc g++ ar as ld nm objdump ranlib strip pkg-config; do
        path=$(type -P "$name") && print_program "$HOSTTYPE-conda-linux-gnu-$name" "$path"
      done
      ;;
    *) path=$(type -P "$package") && print_version "$path" --version ;;
  esac
}

for package in "${packages[@]}"; do
  probe_package 2>/dev/null &
done
wait

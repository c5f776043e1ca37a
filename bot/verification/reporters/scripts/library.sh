# The protocol that every reporter follows. Each invocation of a test runner:
# 1. calls begin_run, and stays uninstrumented if that fails because another runner started it;
# 2. sets PROOFBOT_IGNORE_TESTS for its tests, and removes the wrappers from their PATH;
# 3. writes its results to a file from create_report, whose suffix selects the parser;
# 4. deletes running/PID.
reporters=${BASH_SOURCE[0]%/*}
source "$reporters/paths.sh"
source "$reporters/report_files.sh"

# is_nested PID. The process tree also reveals a runner whose parent cleared the environment.
is_nested() {
  local pid=$1 stat
  [[ -z ${PROOFBOT_IGNORE_TESTS-} ]] || return 0
  while { read -r stat < "/proc/$pid/stat"; } 2> /dev/null; do
    # `make test` starts CTest by its absolute path, and so without the wrapper.
    [[ $pid == "$1" || $stat != *' (ctest) '* ]] || return 0
    stat=${stat##*) ? } pid=${stat%% *}
    [[ ! -e $reporters/running/$pid ]] || return 0
  done
  return 1
}

# begin_run PID
begin_run() {
  ! is_nested "$1" || return 1
  collect_report_files
  : > "$reporters/running/$1"
}

# create_report FORMAT. Sets $report to the path of a new empty file.
create_report() {
  report=$reports/$$-$((++report_count))-$RANDOM.$1
  : > "$report"
}

remove_wrappers_from_path() {
  PATH=:$PATH:
  while [[ $PATH == *":$reporters/bin:"* ]]; do PATH=${PATH/":$reporters/bin:"/:}; done
  PATH=${PATH#:} PATH=${PATH%:}
}

# exec_program ARGUMENT... Replaces the wrapper with the program that it wraps.
exec_program() {
  remove_wrappers_from_path
  exec "$program" "$@"
}

# begin_wrapped_run ARGUMENT... Returns only in the outermost runner.
begin_wrapped_run() {
  begin_run $$ || exec_program "$@"
  trap 'rm -f "$reporters/running/$$"' EXIT
  remove_wrappers_from_path
  export PROOFBOT_IGNORE_TESTS=1
}

# capture_output FILTER ARGUMENT... Runs the program, copies its stdout to $report, and displays
# it through the command FILTER. Returns the program's exit status.
capture_output() {
  local filter=$1 filter_pid status=0 attempt
  shift
  exec 9> >(tee -a "$report" | "$filter")
  filter_pid=$!
  "$program" "$@" >&9 9>&- || status=$?
  exec 9>&-
  # Waiting without a timeout would hang if a test leaves a process that holds the pipe open.
  for ((attempt = 0; attempt < 200; attempt++)); do
    kill -0 "$filter_pid" 2> /dev/null || break
    sleep 0.01
  done
  return "$status"
}

# has_argument PATTERN ARGUMENT... Tests whether the regular expression matches a whole argument.
has_argument() {
  local pattern="^($1)\$" argument
  shift
  for argument; do [[ ! $argument =~ $pattern ]] || return 0; done
  return 1
}

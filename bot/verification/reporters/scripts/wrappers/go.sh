# Runs `go test` with -json, and converts the events back to the text that it would have printed.
arguments=("$@") index=0
[[ ${1-} != -C ]] || index=2
[[ ${arguments[index]-} == test ]] || exec_program "$@"
# These invocations compile, list, benchmark or fuzz, and are not expected to execute tests.
! has_argument '--?(c|n|h|help|(list|bench|fuzz)(=.*)?)|(--?run=)?\^?\$\^?' "$@" ||
  exec_program "$@"
begin_wrapped_run "$@"
create_report go

if has_argument '--?json(=true)?' "$@" ${GOFLAGS-}; then
  capture_output cat "$@"
  exit
fi
is_verbose=0
! has_argument '--?(test\.)?v(=true)?' "$@" ${GOFLAGS-} || is_verbose=1
format_events() { awk -v is_verbose="$is_verbose" -f "$reporters/format_go_events.awk"; }
# -C must be the first flag.
case ${arguments[index + 1]-} in -C) index=$((index + 2)) ;; -C=*) index=$((index + 1)) ;; esac
capture_output format_events "${@:1:index+1}" -json "${@:index+2}"

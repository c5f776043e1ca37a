# Collects the log after each invocation, since the next one overwrites it.
begin_wrapped_run "$@"
ctest "$@"
status=$?
has_argument '-N|--show-only.*|--print-labels' "$@" || collect_report_files
exit "$status"

# Adds Bun's JUnit reporter, unless it would replace the project's own.
if [[ ${1-} != test ]]; then
  # The wrappers stay on PATH for the scripts that `bun run` starts.
  exec "$(remove_wrappers_from_path && type -P bun)" "$@"
fi
! has_argument '--reporter.*|-h|--help' "$@" || exec_program "$@"
! grep -qs junit bunfig.toml || exec_program "$@"
begin_wrapped_run "$@"
create_report xml
bun test --reporter=junit --reporter-outfile="$report" "${@:2}"

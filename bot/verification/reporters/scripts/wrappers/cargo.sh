# Copies the output of `cargo test`, since stable Rust has no machine-readable format.
for subcommand; do [[ $subcommand == [-+]* ]] || break; done
[[ ${subcommand-} == test || ${subcommand-} == t ]] || exec_program "$@"
! has_argument '--no-run|--list|-h|--help' "$@" || exec_program "$@"
begin_wrapped_run "$@"
create_report cargo
capture_output cat "$@"

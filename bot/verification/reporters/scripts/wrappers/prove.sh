# Makes Perl's harness save the TAP of each test file.
! has_argument '-[DVhH?]|--(dry|version|help|man)' "$@" || exec_program "$@"
begin_wrapped_run "$@"
create_report tap
directory=$reporters/tap-$$
PERL_TEST_HARNESS_DUMP_TAP=$directory prove "$@"
status=$?
find "$directory" -type f -exec cat {} + > "$report" 2> /dev/null
exit "$status"

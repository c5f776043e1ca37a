# Copies the output of Bats, which is TAP unless an option selects another format.
! has_argument '-[cvhpF]|--(count|version|help|pretty|formatter.*)' "$@" || exec_program "$@"
begin_wrapped_run "$@"
create_report tap
capture_output cat "$@"

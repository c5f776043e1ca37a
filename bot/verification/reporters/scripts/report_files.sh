# Collects the files that Surefire, Gradle and CTest write without being asked.

# find_junit_files PREDICATE... Omits the sample projects that a build plugin's tests build.
find_junit_files() {
  (cd "$root" && find . \( -name .git -o -name node_modules -o -name site-packages \
    -o -path '*/src/test' -o -path '*/src/it' -o -path '*/target/*/target' \
    -o -path '*/build/tmp' \) -prune -o -type f -name 'TEST-*.xml' \
    \( -path '*/surefire-reports/*' -o -path '*/failsafe-reports/*' \
    -o -path '*/build/*test-results/*' \) "$@" -print0)
}

# is_nested_ctest_log PATH. Tests whether a CTest run in a parent directory is as recent.
is_nested_ctest_log() {
  local directory=${1%/Testing/*}
  while directory=${directory%/*} && [[ $directory ]]; do
    [[ ! $directory/Testing/Temporary/LastTest.log -nt $reporters/running ]] || return 0
  done
  return 1
}

# append_ctest_list PATH STATUS. CTest leaves an earlier run's list if it has nothing to list.
append_ctest_list() {
  [[ ! $1 -nt $reporters/running ]] || sed "s/^/$2 /" "$1" >> "$report"
}

# The directory `running` changes whenever a runner begins or ends. So this copies each file once,
# and never one that predates the check or that another runner's tests wrote.
collect_report_files() {
  local file report
  while IFS= read -rd '' file; do
    create_report xml && cat "$root/$file" > "$report"
  done < <(find_junit_files -newer "$reporters/running")
  while IFS= read -rd '' file; do
    ! is_nested_ctest_log "$file" || continue
    create_report ctest && cat "$file" > "$report"
    append_ctest_list "${file%/*}/LastTestsDisabled.log" skipped
    append_ctest_list "${file%/*}/LastTestsFailed.log" failed
  done < <(find "$root" "$tmp" "$HOME" \( -name .git -o -name node_modules \
    -o -name site-packages -o -path "$HOME/.*" -o -path "$HOME/go" \) -prune \
    -o -type f -path '*/Testing/Temporary/LastTest.log' -newer "$reporters/running" -print0)
} 2> /dev/null

# run_build_tool ARGUMENT... Runs Maven or Gradle, whose next invocation may delete the files.
run_build_tool() {
  local status=0
  begin_wrapped_run "$@"
  "$program" "$@" || status=$?
  collect_report_files
  if ((status == 0)) && has_argument test "$@" &&
    ! has_argument '-DskipTests.*|-Dmaven\.test\.skip.*|-x|--exclude-task|-m|--dry-run|help' "$@" &&
    ! read -rd '' < <(find_junit_files); then
    create_report tsv
  fi
  exit "$status"
}

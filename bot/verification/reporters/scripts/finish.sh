# Runs after the check, for runners that bypass the wrappers, as `./gradlew` and `make test` do.
source "${0%/*}/library.sh"
[[ -n ${PROOFBOT_IGNORE_TESTS-} ]] || collect_report_files

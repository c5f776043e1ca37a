# Begins a run for the parent process, and prints the path of its report. The hooks execute this.
source "${0%/*}/library.sh"
begin_run "$PPID" && create_report tsv && printf %s "$report"

# Functions for capture.sh: a file is normalized only if the agent changed or renormalized it.

# A file that was committed without normalization looks modified, though nothing wrote to it.
unstage_unchanged_files() {
  local summary path entries=() paths=() hashes index
  while IFS= read -rd '' summary && IFS= read -rd '' path; do
    if [[ $summary == :100* && ${summary:1:6} == "${summary:8:6}" ]]; then
      entries+=("${summary:1:6} ${summary:15:40}"$'\t'"$path")
      paths+=("$path")
    fi
  done < <(run_git diff-index --cached -z --diff-filter=M "$previous_workspace_tree")
  ((${#paths[@]})) || return 0
  hashes=($(printf '%s\0' "${paths[@]}" |
    xargs -0 git --git-dir="$store" hash-object --no-filters --))
  for index in "${!entries[@]}"; do
    [[ ${entries[index]:7:40} != "${hashes[index]}" ]] || printf '%s\0' "${entries[index]}"
  done | run_git update-index -z --index-info
}

# `git add --renormalize` changes the agent's index, and no file.
stage_renormalized_files() {
  local summary path entries=() paths=() hashes index
  has_agent_index || return 0
  while IFS= read -rd '' summary && IFS= read -rd '' path; do
    if [[ $summary == :100???\ 100* ]]; then
      entries+=("${summary:1:6} ${summary:56:40}"$'\t'"$path")
      paths+=("$path")
    fi
  done < <(run_git_on_agent_index diff-index --cached -z --diff-filter=M "$(run_git write-tree)")
  ((${#paths[@]})) || return 0
  hashes=($(printf '%s\0' "${paths[@]}" |
    xargs -0 git --git-dir="$store" --work-tree=. hash-object --))
  for index in "${!entries[@]}"; do
    [[ ${entries[index]:7:40} != "${hashes[index]}" ]] || printf '%s\0' "${entries[index]}"
  done | run_git update-index -z --index-info
}

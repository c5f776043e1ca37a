# Functions for capture.sh: which paths are gitlinks, at which commit, and what changed in them.

# Sets of paths, and commits by path.
declare -A declared_submodules=() module_git_directories=() agent_gitlinks=() gitlinks=()

# Fills `declared_submodules` from .gitmodules, and `module_git_directories` from the last restore.
load_submodules() {
  local entry module_git_directory path
  [[ ! -f .gitmodules ]] || while IFS= read -rd '' entry; do
    path=${entry#*$'\n'}
    [[ -z ${path%/} ]] || declared_submodules[${path%/}]=1
  done < <(run_git config --file .gitmodules -z --get-regexp '^submodule\..*\.path$')
  for module_git_directory in "$store"/modules/*; do
    [[ -f $module_git_directory/path ]] || continue
    IFS= read -rd '' path < "$module_git_directory/path"
    module_git_directories[$path]=$module_git_directory
  done
}

# load_gitlinks ARRAY_NAME GIT_FUNCTION. In a merge conflict, stage 2 is the current branch's.
load_gitlinks() {
  local -n commits=$1
  local entry
  commits=()
  "$2" ls-files -z --stage > "$store/entries" || return
  while IFS= read -rd '' entry; do
    commits[${entry:50}]=${entry:7:40}
  done < <(LC_ALL=C grep -az '^160000 [0-9a-f]* [02]' "$store/entries")
}

# Before `add`: removes and adds gitlinks as the agent's `git rm`, `git mv` or merge did.
# A new gitlink that .gitmodules does not declare is a nested repository, whose files are kept.
copy_agent_gitlinks() {
  local path
  has_agent_index && load_gitlinks agent_gitlinks run_git_on_agent_index || return 0
  load_gitlinks gitlinks run_git
  {
    for path in "${!gitlinks[@]}"; do
      [[ -n ${agent_gitlinks[$path]} ]] || printf '0 %s\t%s\0' "${gitlinks[$path]}" "$path"
    done
    for path in "${!agent_gitlinks[@]}"; do
      [[ -n ${gitlinks[$path]} || -z ${declared_submodules[$path]} ]] ||
        printf '160000 %s\t%s\0' "${agent_gitlinks[$path]}" "$path"
    done
  } | run_git update-index -z --index-info
}

# After `add`, which stages each submodule's HEAD: the agent's index applies unless HEAD moved.
keep_staged_gitlinks() {
  local path module_git_directory
  load_gitlinks gitlinks run_git
  for path in "${!gitlinks[@]}"; do
    [[ -n ${agent_gitlinks[$path]} ]] || continue
    if [[ -e $path/.git ]]; then
      module_git_directory=${module_git_directories[$path]}
      [[ -n $module_git_directory && -f $module_git_directory/HEAD ]] || continue
      [[ ${gitlinks[$path]} == "$(< "$module_git_directory/HEAD")" ]] || continue
    fi
    printf '160000 %s\t%s\0' "${agent_gitlinks[$path]}" "$path"
  done | run_git update-index -z --index-info
}

is_in_gitlink() {
  [[ -n ${gitlinks[$1]} ]] || { [[ $1 == */* ]] && is_in_gitlink "${1%/*}"; }
}

# list_submodule_changes GIT_DIRECTORY PATH. GIT_DIRECTORY is empty for a moved or new submodule.
list_submodule_changes() (
  cd "./$2" 2> /dev/null || exit 0
  git_directory=${1:-.git}
  if [[ ! -e $git_directory/HEAD && ! -f $git_directory ]]; then
    find . -name .git -prune -o ! -type d -print0
    exit
  fi
  # After a checkout of another commit, only the differences from that commit are lost.
  head=$(git --git-dir=.git rev-parse -q --verify HEAD 2> /dev/null) &&
    [[ -n $1 && $head != "$(< "$1/HEAD")" ]] && git_directory=.git
  git --git-dir="$git_directory" --work-tree=. ls-files -z --modified --others --exclude-standard
  [[ $git_directory != .git ]] || git --git-dir=.git diff-index --cached -z --name-only HEAD --
)

record_submodule_changes() {
  local path
  # A moved or new submodule gets an empty entry.
  for path in "${!gitlinks[@]}"; do
    module_git_directories[$path]=${module_git_directories[$path]}
  done
  for path in "${!module_git_directories[@]}"; do
    is_in_gitlink "$path" || continue
    record_discarded submodule "$path/" \
      < <(list_submodule_changes "${module_git_directories[$path]}" "$path")
  done
}

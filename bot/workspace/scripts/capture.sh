# Prints HEAD, MERGE_HEAD, the stash and the tree of all files, a line each, then the discarded
# changes, and then a pack of the new objects. The host trusts only the objects in the pack.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1
# Otherwise the agent's config could make git run a command to fetch a missing object.
export GIT_ALLOW_PROTOCOL=

run_git() {
  GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects git --git-dir="$store" --work-tree=. "$@"
}
run_git_on_agent_index() { GIT_INDEX_FILE=$PWD/.git/index run_git "$@"; }
# False if the agent replaced .git with a new repository, whose index says nothing about deletions.
has_agent_index() { [[ -f .git/index && -f .git/objects/info/alternates ]]; }
list_ignored_files() { run_git ls-files -z --cached --ignored --exclude-standard "$@"; }

ignored_entries=$store/seen
discarded=()
# record_discarded CAUSE PREFIX, for the paths on standard input that changed since the restore.
record_discarded() {
  local path existing_paths=()
  while IFS= read -rd '' path; do
    path=$2${path#./}
    if [[ -f $path || -L $path || $path == */ ]]; then
      existing_paths+=("./${path%/}")
    else
      discarded+=("$1:$path")
    fi
  done
  ((${#existing_paths[@]})) || return 0
  while IFS= read -rd '' path; do
    discarded+=("$1:${path#./}")
  done < <(printf '%s\0' "${existing_paths[@]}" |
    xargs -0 sh -c 'find "$@" -prune -cnewer "$0" -print0' "$store/restored")
}

# Git aborts at a file that does not match its `working-tree-encoding`, so that file is skipped.
add_files_separately() {
  local path
  while IFS= read -rd '' path; do
    run_git add --all --ignore-errors -- "$path" || (($? == 1)) || {
      [[ $(run_git check-attr working-tree-encoding -- "$path") != *unspecified ]] || exit
      discarded+=("encoding:$path")
    }
  done < <(run_git ls-files -z --others --exclude-standard && run_git diff-files -z --name-only)
  ((${#discarded[@]}))
}

printf %s "$attribute_overrides" > "$store/info/attributes"
resolved_refs=($(git --git-dir=.git cat-file --batch-check='%(objectname) found' 2> /dev/null \
  <<< $'HEAD^{commit}\nMERGE_HEAD^{commit}\nrefs/stash^{commit}'))
ref_commits=()
for index in 0 2 4; do
  if [[ ${resolved_refs[index + 1]} == found ]]; then
    ref_commits+=("${resolved_refs[index]}")
    echo "${resolved_refs[index]}"
  else
    echo
  fi
done

load_submodules
submodule_count=$((${#declared_submodules[@]} + ${#module_git_directories[@]}))
((submodule_count == 0)) || copy_agent_gitlinks

# Tools such as `cargo new` create a nested repository. Git descends into one only if it tracks a
# path there, so a nonexistent placeholder is staged, which the next `add` removes.
for depth in 1 2 3; do
  placeholders=()
  while IFS= read -rd '' path; do
    [[ $path == */ && -z ${declared_submodules[${path%/}]} ]] || continue
    placeholders+=("${path}.proofbot-placeholder")
  done < <(run_git ls-files -z --others --exclude-standard)
  ((${#placeholders[@]})) || break
  printf '100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391\t%s\0' "${placeholders[@]}" |
    run_git update-index -z --index-info
done

# Exit code 1 means a file that git cannot store, such as a socket.
add_output=$(run_git add --all --ignore-errors --verbose) || (($? == 1)) ||
  add_files_separately || exit
# An ignored file is captured only while the agent's index has it, unless that index was recreated.
if [[ $add_output == *.gitignore* || .git/index -nt $ignored_entries ]] && has_agent_index &&
  GIT_INDEX_FILE=$PWD/.git/index list_ignored_files --stage > "$ignored_entries"
then
  list_ignored_files | run_git update-index -z --force-remove --stdin
  if [[ -s $ignored_entries ]]; then
    run_git update-index -z --index-info < "$ignored_entries"
    run_git add --update --ignore-errors
  fi
fi
((submodule_count == 0)) || keep_staged_gitlinks
if [[ -n $attributes_digest ]]; then
  unstage_unchanged_files
  stage_renormalized_files
fi
# Setup outputs are never captured, regardless of changes to .gitignore.
if ((${#setup_outputs[@]})); then
  [[ ! -s $ignored_entries ]] || staged_tree=$(run_git write-tree)
  printf '%s\0' "${setup_outputs[@]}" |
    run_git reset -q --no-refresh "$committed_tree" --pathspec-from-file=- --pathspec-file-nul ||
    exit
fi
: > "$ignored_entries"
for path in "${uncommitted_paths[@]}"; do
  [[ ! -e $path ]] || run_git add --force -- "$path"
done

if ((${#setup_outputs[@]})); then
  # These are the files that a developer's git would commit: not ignored, or added with --force.
  record_discarded setup-output '' < <(
    run_git ls-files -z --others --exclude-per-directory=.gitignore "${cache_excludes[@]}"
    [[ -z $staged_tree ]] ||
      run_git diff-index --cached -z --name-only --diff-filter=D "$staged_tree"
  )
fi
record_submodule_changes

tree=$(run_git write-tree) || exit
echo "$tree"
printf '%s\0' discarded "${discarded[@]:0:max_discarded}" ''
for object_id in "${ref_commits[@]}" "$tree"; do
  if [[ " ${existing_ids[*]} " != *" $object_id "* ]]; then
    { printf '%s\n' "${ref_commits[@]}" "$tree"; printf '^%s\n' "${existing_ids[@]}"; } |
      run_git pack-objects -q --revs --stdout
    exit
  fi
done

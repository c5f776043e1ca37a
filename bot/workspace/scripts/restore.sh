# Makes the working tree match a snapshot, with a new .git directory for the agent.
# $store is the runtime's git directory, which is mounted only for the runtime's scripts.
set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
root=$(pwd -P)

# create_git_directory PATH, for the repository that the global variables describe.
create_git_directory() {
  mkdir -p "$1"/{objects/info,refs,info}
  local filter
  printf -v filter 'bash %q %%s %q' "$1/lfs_filter.sh" "$lfs_objects"
  filter=${filter//\\/\\\\}
  filter=${filter//\"/\\\"}
  printf '%s\n' '[core]' 'repositoryformatversion = 0' 'bare = false' 'safecrlf = false' \
    '[gc]' 'auto = 0' '[submodule]' 'active = .' '[extensions]' 'worktreeConfig = true' > "$1/config"
  # `git lfs install --local` fails if `config` itself defines another filter.
  printf '%s\n' '[filter "lfs"]' "clean = \"${filter/ %s / clean }\"" \
    "smudge = \"${filter/ %s / smudge }\"" > "$1/config.worktree"
  printf %s "$lfs_filter" > "$1/lfs_filter.sh"
  echo "$objects" > "$1/objects/info/alternates"
  [[ -z $shallow ]] || printf %s "$shallow" > "$1/shallow"
  [[ -n $shallow || ! -e $1/shallow ]] || rm "$1/shallow"
  printf %s "$excludes" > "$1/info/exclude"
  printf %s "$attribute_overrides" > "$1/info/attributes"
  echo "$head" > "$1/HEAD"
}

# Git LFS looks for content in `lfs/objects` beside each alternate, before it contacts a server.
link_lfs_cache() {
  [[ -d $lfs_objects ]] || return 0
  mkdir -p .git/lfs_cache/{objects,lfs}
  ln -s "$lfs_objects" .git/lfs_cache/lfs/objects
  echo "$PWD/.git/lfs_cache/objects" >> .git/objects/info/alternates
}

# capture.sh reads gitlinks from the agent's index, so their uncommitted changes stay staged.
stage_gitlink_changes() {
  local summary path
  git diff-tree -r -z HEAD "$workspace_tree" |
    while IFS= read -rd '' summary && IFS= read -rd '' path; do
      [[ ${summary:0:14} != *160000* ]] ||
        printf '%s\t%s\0' "${summary:8:6} ${summary:56:40}" "$path"
    done | git update-index -z --index-info
}

run_git() { git --git-dir="$git_directory" --work-tree=. "$@"; }

# Go's module cache, for example, has directories that their owner cannot write.
retry_with_permissions() {
  "$@" || { find . -type d ! -perm -700 -exec chmod u+rwx {} \; && "$@"; }
}

# check_out_tree TREE ATTRIBUTES_DIGEST, into the current directory, using $git_directory.
check_out_tree() {
  local previous_digest=$2
  retry_with_permissions rm -rf .git
  create_git_directory "$git_directory"
  if [[ -e $git_directory/index ]]; then
    read -r previous_digest < "$git_directory/attributes_digest" || true
    # Copied files have stale index entries. Not rewriting them keeps builds incremental.
    run_git update-index -q --ignore-submodules --refresh > /dev/null || true
  fi
  retry_with_permissions run_git -c checkout.workers=0 read-tree --reset -u "$1"
  if [[ $previous_digest != "$2" ]]; then
    # Git does not convert an unchanged file again when its attributes change.
    rm "$git_directory/index"
    run_git -c checkout.workers=0 read-tree --reset -u "$1"
  fi
  echo "$2" > "$git_directory/attributes_digest"
  [[ -z $is_reused ]] || retry_with_permissions run_git clean -ffdq
}

# Removes the submodules that were checked out earlier and are no longer available.
remove_stale_submodules() {
  local module_git_directory path
  for module_git_directory in "$store"/modules/*; do
    [[ -f $module_git_directory/path ]] || continue
    IFS= read -rd '' path < "$module_git_directory/path"
    if [[ -e $module_git_directory/HEAD ]]; then
      [[ " ${available_module_keys[*]} " != *" ${module_git_directory##*/} "* ]] || continue
      # A command may have replaced a parent directory with a symbolic link.
      if [[ -d $path && $(cd "./$path" && pwd -P) == "$root/$path" ]]; then
        retry_with_permissions rm -rf "./$path"
      fi
    fi
    rm -rf "$module_git_directory"
  done
}

# restore_submodule KEY PATH COMMIT OBJECTS LFS_OBJECTS ATTRIBUTES_DIGEST EXCLUDES
restore_submodule() (
  git_directory=$store/modules/$1 head=$3 shallow=$3$'\n'
  objects=$4 lfs_objects=$5 excludes=$7 attribute_overrides=
  mkdir -p "$git_directory"
  printf '%s\0' "$2" > "$git_directory/path"
  [[ -n $objects ]] || return 0
  cd "./$2"
  check_out_tree "$3" "$6"
  create_git_directory .git
  link_lfs_cache
  cp -p "$git_directory/index" .git/index
)

git_directory=$store head="ref: refs/heads/$branch"
remove_stale_submodules
check_out_tree "$workspace_tree" "$attributes_digest"
for ((index = 0; index < ${#submodule_arguments[@]}; index += 7)); do
  restore_submodule "${submodule_arguments[@]:index:7}"
done

excludes+=$uncommitted_excludes
create_git_directory .git
link_lfs_cache
cp -p "$store/index" .git/index
printf %s "$packed_tags" > .git/packed-refs
printf %s "$ref_updates" | git update-ref --create-reflog --stdin
if [[ -n $merge_head ]]; then
  # Everything stays staged, so that the commit which ends the merge contains all of it.
  echo "$merge_head" > .git/MERGE_HEAD
  echo "Merge $merge_head" > .git/MERGE_MSG
elif [[ -n $has_uncommitted_changes ]]; then
  git read-tree --reset HEAD
  stage_gitlink_changes
  run_git ls-files -z --stage --cached --ignored --exclude-standard |
    git update-index -z --index-info
fi
mkdir -p -- "$run_directory" "${empty_directories[@]}" || true
: > "$store/seen"
# capture.sh compares change times with this file's modification time.
echo > "$store/restored"

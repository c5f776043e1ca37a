# Prints the untracked paths of the checkout and of its submodules, each followed by a NUL.
set -e
git --git-dir="$store" --work-tree=. ls-files -z --others --directory
for module_git_directory in "$store"/modules/*; do
  [[ -f $module_git_directory/HEAD ]] || continue
  IFS= read -rd '' module_path < "$module_git_directory/path"
  [[ -d $module_path ]] || continue
  git -C "./$module_path" --git-dir="$module_git_directory" --work-tree=. \
    ls-files -z --others --directory |
    while IFS= read -rd '' path; do printf '%s\0' "$module_path/$path"; done
done

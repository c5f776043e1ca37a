# For each installed copy of a project package, prints the package's index, the copy's location and
# its distribution, each followed by a NUL. $packages has a language, path and import path for each.
# Runs in a check's activated environment. $root is the checkout.
cd "$root" || exit

# Virtual environments of any tool, and `pip install --target`.
list_python_sites() {
  find "$PWD" "$HOME" "$TMPDIR" -maxdepth 8 \
    \( -name .git -o -name node_modules -o -name 'archive-v*' \) -prune \
    -o -name site-packages -prune -print -o -name '*.dist-info' -prune -print |
    sed 's|/[^/]*\.dist-info$||'
}

list_interpreter_sites() {
  python3 -I -c 'import site; print("\n".join(site.getsitepackages()))'
}

# is_resolved_import IMPORT_PATH FILE. Succeeds if the activated interpreter would import FILE.
is_resolved_import() {
  local module=${1%.py}
  local code='import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).origin)'
  [[ $(cd / && python3 -c "$code" "${module//\//.}") -ef $2 ]]
}

# is_built_from_source DIST_INFO SOURCE. Succeeds if the installer built SOURCE's project directory.
is_built_from_source() {
  local directory
  grep -qs '"dir_info"' "$1/direct_url.json" || return
  directory=$(sed -n 's|.*"url": *"file://\([^"]*\)".*|\1|p' "$1/direct_url.json")
  printf -v directory %b "${directory//%/\\x}"
  [[ -n $directory && ($PWD/$2 == "${directory%/}"/* || $(pwd -P)/$2 == "${directory%/}"/*) ]]
}

# python_copy_differs SOURCE COPY DIST_INFO
python_copy_differs() {
  [[ -d $1 ]] || { ! cmp -s "$1" "$2"; return; }
  local line
  while IFS= read -r line; do
    if [[ -e $3/direct_url.json ]]; then
      # The build of a local archive, as in tox, may add modules and rewrite `_version.py`.
      [[ $line != "Only in "* && $line != */_version.py\ differ ]] || continue
    fi
    [[ $line != Files*.py\ differ && $line != "Only in $2"*.py ]] || return 0
  done < <(diff -rq -x __pycache__ "$1" "$2")
  return 1
}

# report_python_copy INDEX PATH IMPORT_PATH SITE ENTRY
report_python_copy() {
  local record dist_info='' is_local=''
  while IFS= read -r record; do
    if is_built_from_source "${record%/RECORD}" "$2"; then
      is_local=yes
    else
      dist_info=${record%/RECORD}
    fi
  done < <(grep -ls -- "^$5," "$4"/*.dist-info/RECORD)
  [[ -n $dist_info || -z $is_local ]] || return
  python_copy_differs "./$2" "$4/$3" "$dist_info" || return
  dist_info=${dist_info##*/}
  dist_info=${dist_info%.dist-info}
  printf '%s\0' "$1" "$4/$3" "${dist_info:-$3}"
}

# report_python_copies INDEX PATH IMPORT_PATH
report_python_copies() {
  local site entry=$3
  [[ $entry == *.py ]] || entry+=/__init__.py
  for site in "${python_sites[@]}"; do
    [[ -f $site/$entry && ! $site/$3 -ef $2 ]] || continue
    case $site/ in
      "$PWD"/* | "$HOME"/* | "$TMPDIR"/*) ;;
      *) is_resolved_import "$3" "$site/$entry" || continue ;;
    esac
    report_python_copy "$@" "$site" "$entry"
  done
}

# report_node_copies INDEX PATH NAME. Only an import by name can reach the installed copy.
report_node_copies() {
  local directory copy importers
  for directory in "${node_directories[@]}"; do
    copy=$PWD/$directory/node_modules/$3
    [[ -f $copy/package.json && ! $copy -ef $2 ]] || continue
    if [[ $directory == . || $directory == "$2" ]]; then
      importers=({"$2","$directory"}/{'*test*.*[jt]s','*spec*.*[jt]s','*test*.[jt]sx'})
    else
      importers=("$directory"/{'*.*[jt]s','*.[jt]sx'})
    fi
    git grep -qE "(require\(|import\(|from )[\"']$3[\"'/]" -- "${importers[@]}" || continue
    printf '%s\0' "$1" "${copy//\/.\///}" "$3"
  done
}

python_sites=() node_directories=(.)
if [[ " ${packages[*]} " == *' python '* ]]; then
  while IFS= read -r site; do
    python_sites+=("$site")
  done < <({ list_python_sites; list_interpreter_sites; } | sort -u)
fi
while IFS= read -rd '' manifest; do
  [[ ! -d ${manifest%/*}/node_modules ]] || node_directories+=("${manifest%/*}")
done < <(git ls-files -z -- '*/package.json')
for ((index = 0; index < ${#packages[@]}; index += 3)); do
  "report_${packages[index]}_copies" $((index / 3)) "${packages[@]:index+1:2}"
done

# Makes each project package and its installed copy create a marker file in $HOME when imported.
# $copies has an index, a language, a source path and the copy's location for each. Prints the file
# that instruments each copy, followed by a NUL. Tracked files change only if $edit_source is set.
root=$(pwd -P) home=$(cd && pwd -P) tmp=$(cd "$TMPDIR" && pwd -P)
hook=$HOME/.proofbot-hook.py targets=$HOME/.proofbot-targets

# append_code FILE CODE. Replaces the file, since it may be a link into a shared cache.
append_code() {
  [[ -f $1 ]] || return
  case $(cd "${1%/*}" && pwd -P)/ in "$root"/* | "$home"/* | "$tmp"/*) ;; *) return 1 ;; esac
  cp -p "$1" "$1.proofbot" && printf '\n%s\n' "$2" >> "$1.proofbot" && mv -f "$1.proofbot" "$1"
}

# Read-only interpreters load the hook from their user site.
install_python_hook() {
  local interpreter site
  printf "%s\ninstall_import_hook('%s')\n" "$python_hook" "$targets" > "$hook"
  while IFS= read -r interpreter; do
    site=$("$interpreter" -c 'import site; print(site.getusersitepackages())') || continue
    [[ $site != "$HOME"/* ]] || mkdir -p "$site"
  done < <(type -ap python3)
  while IFS= read -r site; do
    echo "import io; file = io.open('$hook'); exec(file.read(), {}); file.close()" > "$site/proofbot.pth"
  done < <(find "$PWD" "$HOME" "$TMPDIR" -maxdepth 8 \
    \( -name .git -o -name node_modules -o -name 'archive-v*' \) -prune \
    -o -name site-packages -prune -print)
}

# instrument_python KIND PATH MARKER
instrument_python() {
  local entry=$2
  [[ $entry == *.py ]] || entry+=/__init__.py
  printf '%s\0' "$1" "$entry" "$3" >> "$targets"
  case $2 in
    "$PWD"/*site-packages/* | "$HOME"/*site-packages/* | "$TMPDIR"/*site-packages/*)
      instrumented_file=${2%site-packages/*}site-packages/proofbot.pth ;;
    *) instrumented_file=$hook ;;
  esac
}

# instrument_node KIND DIRECTORY MARKER. Jest and Vitest bypass module hooks, so this edits files.
instrument_node() {
  [[ $1 == copy || -n $edit_source ]] || return 0
  local entry status=1 code="// @ts-ignore
;(process.getBuiltinModule ?? require)('fs').writeFileSync('$3', '');"
  for entry in "$(node -p 'require.resolve(path.resolve(process.argv[1]))' "$2")" \
    "$2"/{,src/,lib/}index.{js,cjs,mjs,ts,mts,tsx}; do
    append_code "$entry" "$code" && status=0 instrumented_file=$entry
  done
  return $status
}

: > "$targets"
for ((index = 0; index < ${#copies[@]}; index += 4)); do
  source_marker=$HOME/.proofbot-source-${copies[index]}
  instrument=instrument_${copies[index + 1]}
  # A source with no entry point proves nothing.
  $instrument source "$PWD/${copies[index + 2]}" "$source_marker" || : > "$source_marker"
  instrumented_file=
  $instrument copy "${copies[index + 3]}" "$HOME/.proofbot-copy-${copies[index]}"
  printf '%s\0' "$instrumented_file"
done
[[ ! -s $targets ]] || install_python_hook

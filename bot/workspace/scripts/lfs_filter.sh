# lfs_filter.sh clean|smudge OBJECTS_DIRECTORY
# Git's filter for LFS files. It only reads the runtime's cache, so git-lfs need not be installed.
# Git starts it once for each file, so it uses builtins wherever it can.
set -eo pipefail
LC_ALL=C
version='version https://git-lfs.github.com/spec/v1'
pointer_pattern="^$version"$'\n''oid sha256:([0-9a-f]{64})'$'\n'
max_header_bytes=1024

# `read` stops after a NUL or `max_header_bytes`, and fails if the input ends before either.
has_more_input=yes
IFS= read -rd '' -n $max_header_bytes header || has_more_input=

print_input() {
  printf %s "$header"
  [[ -n $has_more_input ]] || return 0
  ((${#header} == max_header_bytes)) || printf '\0'
  cat
}

# Prints the output of sha256sum, then the size. sha256sum holds descriptor 3, so wc ends last.
measure_input() {
  { { print_input | tee /dev/fd/3 | sha256sum >&4; } 3>&1 | wc -c; } 4>&1
}

oid=
[[ $header != "$version"* || ! $header =~ $pointer_pattern ]] || oid=${BASH_REMATCH[1]}
object=$2/${oid:0:2}/${oid:2:2}/$oid

if [[ $1 == smudge && -n $oid && -f $object ]]; then
  exec cat "$object"
elif [[ $1 == smudge || -n $oid || -z $header$has_more_input ]]; then
  print_input
else
  if [[ -n $has_more_input ]]; then
    digest=$(measure_input)
    size=${digest##*$'\n'}
  else
    digest=$(printf %s "$header" | sha256sum)
    size=${#header}
  fi
  printf '%s\noid sha256:%s\nsize %d\n' "$version" "${digest:0:64}" "$size"
fi

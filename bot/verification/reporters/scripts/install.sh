# Installs the reporters, and prints the commands that enable them in the check's shell.
# $root is the working tree, and $reports_name the directory in $HOME that receives the reports.
# The path is constant, since a build directory may store the path of a wrapper for later checks.
reporters=$HOME/.proofbot-reporters reports=$HOME/$reports_name tmp=$TMPDIR
[[ ! -e $reporters ]] || rm -rf "$reporters" "$HOME"/.proofbot-reports-*
mkdir -p "$reports" "$reporters"/{bin,running,node_modules,wrappers} || exit
for index in "${!file_names[@]}"; do
  # Node.js omits `node_modules` from its coverage reports.
  printf %s "${file_contents[index]}" > "$reporters/${file_names[index]/#node/node_modules}"
done
declare -p root tmp reports > "$reporters/paths.sh"

# A wrapper for a missing program would mislead a script that tests whether the program exists.
for wrapper in "$reporters"/wrappers/*.sh; do
  program=${wrapper##*/} program=${program%.sh}
  type -P "$program" > /dev/null || continue
  printf '#!/bin/bash\nprogram=%q\nsource %q\nsource %q\n' \
    "$program" "$reporters/library.sh" "$wrapper" > "$reporters/bin/$program"
done
chmod -R +x "$reporters/bin"

# A `.pth` file, unlike PYTHONPATH, survives tox's filter and is invisible to the project's scripts.
# Its line must be valid Python 2 as well, where `exec` is a statement.
hook="'${reporters//\'/\\\'}/python_hook.py'"
pth="import os, sys; sys.version_info >= (3, 7) and not os.environ.get('PROOFBOT_IGNORE_TESTS')"
pth+=" and os.path.exists($hook) and (lambda file: ("
pth+="eval(compile(file.read(), '<proofbot>', 'exec'),"
pth+=" {'__name__': 'proofbot_reporter', 'HOOK_PATH': file.name}), file.close()))"
pth+="(open($hook, 'rb'))"
echo "$pth" > "$reporters/proofbot_reporter.pth"

# Interpreters outside a virtual environment are read-only, and load the hook from their user site.
sites=("$HOME"/.local/lib/python3.{7..19}/site-packages)
[[ $OSTYPE != darwin* ]] || sites+=("$HOME"/Library/Python/3.{7..19}/lib/python/site-packages)
mkdir -p "${sites[@]}"
while IFS= read -rd '' config; do
  [[ ! -x ${config%/*}/bin/python ]] || sites+=("${config%/*}"/lib/*/site-packages)
done < <(find "$root" "$HOME" "$tmp" -maxdepth 9 \( -name .git -o -name node_modules \
  -o -name site-packages -o -name 'archive-v*' -o -name _cacache -o -path "$HOME/go" \
  -o -path "$HOME/.cargo" -o -path "$HOME/.m2" -o -path "$HOME/.gradle" \) -prune \
  -o -name pyvenv.cfg -print0)
for site in "${sites[@]}"; do
  echo "$pth" > "$site/proofbot_reporter.pth"
done

printf 'export PATH=%q\n' "$reporters/bin:$PATH"
# RUBYOPT cannot quote a path.
if type -P ruby > /dev/null && [[ $reporters != *[[:space:]]* ]]; then
  printf 'export RUBYOPT=%q\n' "${RUBYOPT:+$RUBYOPT }-r$reporters/ruby_hook.rb"
fi

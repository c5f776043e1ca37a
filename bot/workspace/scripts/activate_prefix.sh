# Input: prefix, has_libraries. Prints the environment before and after the prefix's activation
# scripts have run, separated by an empty entry.

env -0
printf '\0'
export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH
for script in "$prefix"/etc/conda/activate.d/*.sh; do
  if [[ -f $script ]]; then . "$script" >&2; fi
done
if [[ $has_libraries ]]; then
  export CPATH=$prefix/include LIBRARY_PATH=$prefix/lib PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  # The linker ignores LD_RUN_PATH if a build passes any -rpath, as Python's do.
  export LD_RUN_PATH=$prefix/lib LDFLAGS="${LDFLAGS:+$LDFLAGS }-Wl,-rpath,$prefix/lib"
fi
# Crates compile C with the host's compiler, so they must link against the host's libc.
if type -P cc >/dev/null; then
  unset "${!CARGO_TARGET_@}"
fi
# conda-forge's CA bundle lacks the host's private authorities.
for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
  if [[ -f $bundle ]]; then export SSL_CERT_FILE=${SSL_CERT_FILE:-$bundle}; fi
done
env -0

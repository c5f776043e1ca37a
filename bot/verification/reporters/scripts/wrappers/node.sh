# Adds the hook here, since package scripts often overwrite NODE_OPTIONS. The hook removes itself.
# Under the permission model, Node.js could not read the hook.
if [[ -z ${PROOFBOT_IGNORE_TESTS-} && "${NODE_OPTIONS-} $*" != *-permission* ]]; then
  hook=$reporters/node_modules/hook.cjs
  export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require \"$hook\""
fi
exec_program "$@"

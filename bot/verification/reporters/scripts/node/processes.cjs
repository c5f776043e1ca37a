// Passes the hook on to child processes, without showing it in this process's NODE_OPTIONS.
'use strict'

const childProcess = require('child_process')
const { WRAPPERS_PREFIX, isRunnerActive, patchFunction, removeWrappers } = require('./run.cjs')

const HOOK_PATH = `${__dirname}/hook.cjs`
const PRELOAD_OPTION = `--require "${HOOK_PATH}"`
// HOOK_PATH has its symbolic links resolved, and so may differ from the path in the option.
const PRELOAD_PATTERN = / ?--require "[^"]*\/\.proofbot-reporters\/node_modules\/hook\.cjs"/g

function hidePreload() {
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || '').replace(PRELOAD_PATTERN, '')
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS
  // `node --test` passes the options in NODE_OPTIONS to its workers as arguments.
  process.execArgv = process.execArgv.filter((argument) => !argument.endsWith(`=${HOOK_PATH}`))
}

function prependWrappers(searchPath) {
  return WRAPPERS_PREFIX + removeWrappers(searchPath)
}

// Package managers put their own `node` first on PATH, and `process.execPath` bypasses PATH.
function instrumentEnvironment(env, file, args) {
  if (isRunnerActive()) return env
  const result = { ...env }
  if (env.PATH) result.PATH = prependWrappers(env.PATH)
  // Yarn 2 and later start a package's executables with `process.execPath`, from a shell script.
  const bypassesPath = file === process.execPath || env.BERRY_BIN_FOLDER
  if (bypassesPath && !`${env.NODE_OPTIONS} ${args}`.includes('-permission')) {
    result.NODE_OPTIONS = [env.NODE_OPTIONS, PRELOAD_OPTION].filter(Boolean).join(' ')
  }
  return result
}

function instrumentChildProcesses() {
  if (process.env.PATH) process.env.PATH = prependWrappers(process.env.PATH)
  patchFunction(childProcess.ChildProcess.prototype, 'spawn', (spawn) => function (options) {
    if (!options || !Array.isArray(options.envPairs)) return spawn.call(this, options)
    const entries = options.envPairs.map((pair) => pair.split(/=(.*)/s, 2))
    const env = instrumentEnvironment(Object.fromEntries(entries), options.file, options.args)
    options.envPairs = Object.entries(env).map((entry) => entry.join('='))
    return spawn.call(this, options)
  })
  for (const name of ['spawnSync', 'execFileSync']) {
    patchFunction(childProcess, name, (spawnSync) => (...parameters) => {
      const [file, args, options] = parameters
      if (file !== process.execPath || !Array.isArray(args)) return spawnSync(...parameters)
      const env = instrumentEnvironment((options && options.env) || process.env, file, args)
      return spawnSync(file, args, { ...options, env })
    })
  }
}

module.exports = { hidePreload, instrumentChildProcesses }

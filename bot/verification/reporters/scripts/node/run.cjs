// Implements the protocol in library.sh.
'use strict'

// Bound now, since the project's tests may mock these modules.
const { execFileSync } = require('child_process')
const { closeSync, openSync, unlinkSync, writeSync } = require('fs')
const path = require('path')

const REPORTERS_DIRECTORY = path.dirname(__dirname)
const WRAPPERS_PREFIX = `${REPORTERS_DIRECTORY}/bin:`
const patches = []

// Replaces owner[name] with createReplacement(original), except while a runner is active.
function patchFunction(owner, name, createReplacement) {
  const original = owner[name]
  const replacement = createReplacement(original)
  patches.push({ owner, name, original, replacement })
  owner[name] = replacement
}

function isRunnerActive() {
  // Node.js 18 starts a test file's process before it emits its first event.
  return Boolean(process.env.PROOFBOT_IGNORE_TESTS || process.env.NODE_TEST_CONTEXT)
}

function removeWrappers(searchPath) {
  return searchPath.split(WRAPPERS_PREFIX).join('')
}

// Restores the process for a runner's tests. Returns a function that instruments it again.
function suspendInstrumentation() {
  const searchPath = process.env.PATH
  process.env.PROOFBOT_IGNORE_TESTS = '1'
  if (searchPath) process.env.PATH = removeWrappers(searchPath)
  // A function that the project has patched in turn stays as it is.
  const ownPatches = patches.filter(({ owner, name, replacement }) => owner[name] === replacement)
  for (const { owner, name, original } of ownPatches) owner[name] = original
  return () => {
    for (const { owner, name, original, replacement } of ownPatches) {
      if (owner[name] === original) owner[name] = replacement
    }
    if (searchPath) process.env.PATH = searchPath
    delete process.env.PROOFBOT_IGNORE_TESTS
  }
}

// A failure to report must not fail a test.
function ignoreErrors(operation) {
  try {
    return operation()
  } catch {
    return undefined
  }
}

// Begins one invocation of a runner. It records nothing if another runner started it.
function beginRun() {
  if (isRunnerActive()) return { recordResult() {}, end() {} }
  const script = `${REPORTERS_DIRECTORY}/open_report.sh`
  const stdio = ['ignore', 'pipe', 'ignore']
  const reportPath = ignoreErrors(() => execFileSync('/bin/bash', [script], { stdio }).toString())
  const resumeInstrumentation = suspendInstrumentation()
  const removeMarker = () =>
    ignoreErrors(() => unlinkSync(`${REPORTERS_DIRECTORY}/running/${process.pid}`))
  process.on('exit', removeMarker)
  return {
    recordResult(status, ...nameParts) {
      const name = nameParts.filter(Boolean).join(' > ').replace(/\s+/g, ' ')
      ignoreErrors(() => {
        const descriptor = openSync(reportPath, 'a')
        writeSync(descriptor, `${status}\t${name}\n`)
        closeSync(descriptor)
      })
    },
    end() {
      process.off('exit', removeMarker)
      removeMarker()
      resumeInstrumentation()
    },
  }
}

module.exports = {
  WRAPPERS_PREFIX,
  beginRun,
  ignoreErrors,
  isRunnerActive,
  patchFunction,
  removeWrappers,
  suspendInstrumentation,
}

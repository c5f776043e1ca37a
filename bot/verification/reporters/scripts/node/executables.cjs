// Instruments the runners that are recognized by their executable: Vitest and AVA.
'use strict'

const Module = require('module')
const { beginRun, ignoreErrors, suspendInstrumentation } = require('./run.cjs')

// These are not counted, so neither is a runner that their tests start.
const UNSUPPORTED_RUNNER_PATTERN =
  /\/node_modules\/(\.bin\/)?(jasmine|uvu|qunit|karma|lab|@hapi\/lab|cucumber-js)(\/|$)/
const NON_TEST_ARGUMENTS = ['bench', 'reset-cache', '--version', '--help']
const AVA_FAILURE_EVENTS = ['test-failed', 'hook-failed', 'uncaught-exception']

// Calls onDefined(class) once an ES module of the package has defined the unexported class.
function interceptClass(packageName, className, onDefined) {
  const key = `proofbot.${className}`
  const exposeClass = `(url, loaded) => {
    const source = url.includes('/${packageName}/') && loaded.format === 'module'
      ? Buffer.from(loaded.source).toString() : ''
    if (!/\\b(class ${className}|${className} = class) /.test(source)) return loaded
    return { ...loaded, source: source + '\\n;process.emit("${key}", ${className})' }
  }`
  let hooks
  process.once(key, (definedClass) => {
    if (hooks) hooks.deregister()
    onDefined(definedClass)
  })
  if (Module.registerHooks) {
    const transform = require('vm').runInThisContext(exposeClass)
    const load = (url, context, next) => transform(url, next(url, context))
    hooks = Module.registerHooks({ load })
  } else if (Module.register) {
    // Before Node.js 22.15, hooks run in another thread, which loads them from source.
    const source = `export const load = async (url, context, next) =>
      (${exposeClass})(url, await next(url, context))`
    Module.register(`data:text/javascript,${encodeURIComponent(source)}`)
  }
}

function recordVitestTask(run, task, parentNames) {
  const names = [...parentNames, task.filepath || task.name]
  const { state, errors = [] } = task.result || {}
  if (task.tasks) {
    if (state === 'fail' && errors.length) run.recordResult('failed', ...names)
    for (const child of task.tasks) recordVitestTask(run, child, names)
  } else {
    run.recordResult({ pass: 'passed', fail: 'failed' }[state] || 'skipped', ...names)
  }
}

// Vitest's `--reporter` option would replace the reporters in the project's config.
function instrumentVitest({ prototype }) {
  const { start } = prototype
  prototype.start = async function (...parameters) {
    prototype.start = start
    const run = beginRun()
    try {
      return await start.apply(this, parameters)
    } finally {
      ignoreErrors(() => this.state.getFiles().forEach((file) => recordVitestTask(run, file, [])))
    }
  }
}

function getAvaStatus({ type, knownFailing, skip, todo }) {
  if (type === 'selected-test') return skip || todo ? 'skipped' : undefined
  if (type === 'test-passed') return knownFailing ? 'skipped' : 'passed'
  return AVA_FAILURE_EVENTS.includes(type) ? 'failed' : undefined
}

function instrumentAva({ prototype }) {
  const { emitStateChange } = prototype
  const run = beginRun()
  prototype.emitStateChange = function (event) {
    const status = getAvaStatus(event)
    if (status) run.recordResult(status, event.testFile, event.title)
    return emitStateChange.call(this, event)
  }
}

function instrumentExecutable() {
  const [, executable = '', ...args] = process.argv
  if (args.some((argument) => NON_TEST_ARGUMENTS.includes(argument))) return
  if (/\/vitest(\.m?js)?$/.test(executable)) {
    interceptClass('vitest', 'Vitest', instrumentVitest)
  } else if (/\/ava(\/entrypoints\/cli\.m?js)?$/.test(executable)) {
    interceptClass('ava', 'RunStatus', instrumentAva)
  } else if (UNSUPPORTED_RUNNER_PATTERN.test(executable)) {
    suspendInstrumentation()
  }
}

module.exports = { instrumentExecutable }

// Observes the events that node:test, Mocha, tape and tap send to their reporters. A reporter
// option would replace the project's own reporters, and would miss a runner that a script starts.
'use strict'

const EventEmitter = require('events')
const { beginRun, ignoreErrors, isRunnerActive, patchFunction } = require('./run.cjs')

const TAP_EVENTS = ['subtestAdd', 'spawn', 'data']

function observeNodeTest(stream, run) {
  const titles = []
  const recordResult = (status) => ({ file, name, nesting, skip, todo, details = {} }) => {
    // A suite counts only if it fails by itself, as when its hook throws.
    const hasOwnFailure = details.error && details.error.failureType !== 'subtestsFailed'
    if (details.type === 'suite' && !hasOwnFailure) return
    const isSkipped = [skip, todo].some((reason) => reason !== undefined && reason !== false)
    run.recordResult(isSkipped ? 'skipped' : status, file, ...titles.slice(0, nesting), name)
  }
  stream.on('test:start', ({ name, nesting }) => (titles[nesting] = name))
  stream.on('test:pass', recordResult('passed'))
  stream.on('test:fail', recordResult('failed'))
  stream.once('end', run.end)
}

function observeMocha(runner, run) {
  for (const [event, status] of [['pass', 'passed'], ['fail', 'failed'], ['pending', 'skipped']]) {
    runner.on(event, (test) =>
      ignoreErrors(() => run.recordResult(status, test.file, test.fullTitle())),
    )
  }
  runner.once('end', run.end)
}

// As in tape's own summary, each assertion is a test.
function observeTape(results, run) {
  const observeTest = (test) => {
    test.on('test', observeTest)
    test.on('result', (assertion) => {
      if (typeof assertion === 'string') return
      const status = assertion.ok ? 'passed' : 'failed'
      const isSkipped = assertion.skip || assertion.todo
      run.recordResult(isSkipped ? 'skipped' : status, test.name, assertion.name)
    })
  }
  results.on('_push', observeTest)
}

function observeTap({ parser }, run) {
  parser.on('result', ({ ok, skip, todo, fullname, name }) => {
    const status = ok ? 'passed' : 'failed'
    run.recordResult(skip || todo ? 'skipped' : status, fullname || name)
  })
}

function selectObserver(emitter, event) {
  if (typeof event !== 'string' || !emitter || !emitter.constructor) return undefined
  const className = emitter.constructor.name
  if (className === 'TestsStream' && event.startsWith('test:')) return observeNodeTest
  if (event === 'start' && emitter.suite && emitter.runSuite) return observeMocha
  if (event === '_push' && className === 'Results') return observeTape
  if (className === 'TAP' && emitter.parser && TAP_EVENTS.includes(event)) return observeTap
  return undefined
}

function instrumentEmitters() {
  const observedEmitters = new WeakSet()
  patchFunction(EventEmitter.prototype, 'emit', (emit) => function (event) {
    const observe = selectObserver(this, event)
    if (observe && !isRunnerActive() && !observedEmitters.has(this)) {
      observedEmitters.add(this)
      observe(this, beginRun())
    }
    return emit.apply(this, arguments)
  })
}

module.exports = { instrumentEmitters }

// Reads the results of Jest's `runCLI`, which wrappers such as react-scripts call too.
'use strict'

const Module = require('module')
const { beginRun, ignoreErrors, patchFunction } = require('./run.cjs')

const LISTING_OPTIONS = ['listTests', 'collectTests', 'showConfig', 'clearCache']

function recordResults(run, { testResults: files }) {
  for (const { testFilePath, testExecError, testResults } of files) {
    if (testExecError) run.recordResult('failed', testFilePath)
    for (const { status, ancestorTitles, title } of testResults) {
      const isExecuted = status === 'passed' || status === 'failed'
      run.recordResult(isExecuted ? status : 'skipped', testFilePath, ...ancestorTitles, title)
    }
  }
}

async function runJest(runCLI, options, ...parameters) {
  if (LISTING_OPTIONS.some((name) => options[name])) return runCLI(options, ...parameters)
  const run = beginRun()
  try {
    const outcome = await runCLI(options, ...parameters)
    ignoreErrors(() => recordResults(run, outcome.results))
    return outcome
  } finally {
    run.end()
  }
}

function instrumentJest() {
  patchFunction(Module.prototype, 'require', (load) => function (request) {
    const exports = load.apply(this, arguments)
    if (request !== '@jest/core' || !exports.runCLI) return exports
    return { __esModule: true, ...exports, runCLI: runJest.bind(null, exports.runCLI) }
  })
}

module.exports = { instrumentJest }

// Preloaded into each Node.js process of a check. It must support Node.js 16.
'use strict'

if (require('worker_threads').isMainThread) {
  const { hidePreload, instrumentChildProcesses } = require('./processes.cjs')
  hidePreload()
  if (!process.env.PROOFBOT_IGNORE_TESTS) {
    instrumentChildProcesses()
    require('./emitters.cjs').instrumentEmitters()
    require('./jest.cjs').instrumentJest()
    require('./executables.cjs').instrumentExecutable()
  }
}

name: fix
description: Fixes the change, with a coder and a reviewer in a loop, until it is approved.
inputs:
  task:
    type: prompt
    description: What to fix, besides failing checks and open findings
    default: ""
steps:
  - type: repeat
    id: rounds
    maxIterations: 5
    onMaxIterations: pause
    stopCondition: {verdict: APPROVED}
    steps:
      - type: step
        id: code
        agent: wf-coder
        prompt: |
          Make the change on this branch ready to merge, and stay within its purpose. Fix every
          failing check and open blocking finding. If none was reported to you, run the checks.

          {{task}}
      - type: step
        id: review
        agent: semantic_reviewer
        prompt: |
          Review this change. A coder has just worked on it, to fix its failing checks and open
          findings, and to do whatever is requested here:

          {{task}}

          The coder's summary, which is a claim for you to verify:

          {{code.output}}

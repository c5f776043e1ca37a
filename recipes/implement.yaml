name: implement
description: Implements a task until it is approved. On an issue, opens a pull request and watches it.
inputs:
  task:
    type: prompt
    description: What to implement or fix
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
          Implement this task, with tests. If an earlier round started it, continue from there.

          {{task}}
      - type: step
        id: review
        agent: semantic_reviewer
        prompt: |
          Review this change. It must implement all of this task and cause no regression:

          {{task}}

          The coder's summary, which is a claim for you to verify:

          {{code.output}}
  - type: include
    id: publish
    path: publish-pr
    when: {input: origin, equals: issue}

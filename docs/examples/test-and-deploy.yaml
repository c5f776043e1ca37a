# Three testers search for defects in parallel. A coder fixes those that they reproduce, and the
# result is deployed once it is approved.
#
#   proofbot run docs/examples/test-and-deploy.yaml area="the checkout"
#
# It expects a ./deploy.sh, and in .github/proofbot.yml `secrets: [DEPLOY_TOKEN]` and the host that
# the script connects to under `network`.
name: test-and-deploy
description: Parallel testers find defects, a coder fixes them, and the approved result is deployed.
inputs:
  area:
    type: prompt
    description: What to test
    default: the whole project
steps:
  # The testers only report, so their copies of the workspace cannot conflict.
  - type: parallel
    id: testers
    joinPolicy: all
    branches:
      - type: step
        id: test-inputs
        agent: wf-planner
        prompt: |
          Test {{area}} with empty, huge and malformed input. Report each defect with a command
          that reproduces it.
      - type: step
        id: test-failures
        agent: wf-planner
        prompt: |
          Test {{area}} when files are missing and operations are interrupted. Report each defect
          with a command that reproduces it.
      - type: step
        id: test-docs
        agent: wf-planner
        prompt: |
          Test {{area}} against its documented behaviour. Report each defect with a command that
          reproduces it.

  - type: repeat
    id: rounds
    maxIterations: 5
    onMaxIterations: pause
    stopCondition: {verdict: APPROVED}
    steps:
      - type: step
        id: fix
        agent: wf-coder
        prompt: |
          Fix each defect in these reports that still reproduces, and add a regression test for it.

          {{test-inputs.output}}

          {{test-failures.output}}

          {{test-docs.output}}
      - type: step
        id: review
        agent: semantic_reviewer
        prompt: "Review these fixes: {{fix.output}}"

  - type: command
    id: deploy
    when: {verdict: APPROVED}
    run: ./deploy.sh
    secrets: [DEPLOY_TOKEN]

# Builds a feature, and deploys it only if the flag is set and the result is approved.
#
#   proofbot run docs/examples/build-and-maybe-deploy.yaml task="Add CSV export" deploy=true
#
# It expects a ./deploy.sh, and in .github/proofbot.yml `secrets: [DEPLOY_TOKEN]` and the host that
# the script connects to under `network`.
name: build-and-maybe-deploy
description: Builds a feature, and deploys it if requested.
inputs:
  task:
    type: prompt
    description: The feature to build
  deploy:
    type: boolean
    description: Whether to deploy the approved result
    default: false
  environment:
    description: Where to deploy
    choices: [staging, production]
    default: staging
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
        prompt: "Build this feature, with tests: {{task}}"
      - type: step
        id: review
        agent: semantic_reviewer
        prompt: "Review this change. It must implement all of this: {{task}}"

  # The keys of one condition are alternatives, so nest nodes to require two conditions.
  - type: sequence
    id: release
    when: {input: deploy, equals: "true"}
    steps:
      - type: command
        id: ship
        when: {verdict: APPROVED}
        run: ./deploy.sh "$TARGET"
        env: {TARGET: "{{environment}}"}
        secrets: [DEPLOY_TOKEN]

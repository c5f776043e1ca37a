name: feature-pipeline
description: Takes a feature from requirements, through a reviewed design and a plan, to validated code.
inputs:
  task:
    type: prompt
    description: The feature to build
steps:
  - type: step
    id: requirements
    agent: wf-design
    artifacts:
      requirements: "{{run_dir}}/requirements.md"
    prompt: |
      Write the requirements for this feature to {{run_dir}}/requirements.md. Do not design yet.

      {{task}}

  - type: repeat
    id: design-loop
    maxIterations: 3
    onMaxIterations: pause
    stopCondition:
      fileCheck: {path: "{{run_dir}}/design-review.json", jsonPath: verdict, value: APPROVED}
    steps:
      - type: step
        id: design-draft
        agent: wf-design
        artifacts:
          design: "{{run_dir}}/design.md"
        prompt: |
          Write a design that meets {{artifacts.requirements}} to {{run_dir}}/design.md.
          If {{run_dir}}/design-review.json exists, revise the design to resolve its points.
      - type: step
        id: design-review
        agent: wf-design-reviewer
        artifacts:
          design_review: "{{run_dir}}/design-review.json"
        prompt: |
          Evaluate {{artifacts.design}} against {{artifacts.requirements}}, the code, and the request:

          {{task}}

          Write {{run_dir}}/design-review.json, with `verdict` ("APPROVED" or "CHANGES_REQUESTED")
          and `points`, a list of objects with `severity`, `problem` and `remedy`.

  - type: step
    id: plan
    agent: wf-planner
    artifacts:
      plan: "{{run_dir}}/plan.md"
    prompt: |
      Plan the implementation of {{artifacts.design}}, and write the plan to {{run_dir}}/plan.md.
      Each requirement in {{artifacts.requirements}} needs a step and a test.

  - type: repeat
    id: code-loop
    maxIterations: 5
    onMaxIterations: pause
    stopCondition: {verdict: APPROVED}
    steps:
      - type: step
        id: implement
        agent: wf-coder
        prompt: |
          Execute {{artifacts.plan}}, which implements {{artifacts.design}}. If an earlier round
          started it, continue from there. Where the code shows that the plan is wrong, do what
          {{artifacts.requirements}} requires, and report that.
      - type: parallel
        id: code-reviews
        joinPolicy: all
        branches:
          - type: step
            id: review-behaviour
            agent: semantic_reviewer
            prompt: |
              Review this change. Focus on whether it meets {{artifacts.requirements}}, for
              typical inputs and edge cases, and whether its tests would fail if it did not.
          - type: step
            id: review-risk
            agent: semantic_reviewer
            prompt: |
              Review this change, which implements {{artifacts.design}}. Focus on what it could
              break: existing callers and data, failure paths, concurrency, security and cost.
      - type: step
        id: code-aggregate
        agent: wf-review-aggregator
        prompt: |
          Merge these two reviews into one verdict.

          {{review-behaviour.output}}

          {{review-risk.output}}

  # A one-round loop acts as an assertion: the run aborts unless its condition is true.
  - type: repeat
    id: validate-gate
    maxIterations: 1
    onMaxIterations: abort
    stopCondition:
      fileCheck: {path: "{{run_dir}}/validation.json", jsonPath: verdict, value: PASS}
    steps:
      - type: step
        id: validate
        agent: wf-design-reviewer
        artifacts:
          validation: "{{run_dir}}/validation.json"
        prompt: |
          The feature is implemented. Use it as a user would, and test each requirement in
          {{artifacts.requirements}} by running a command. Do not change code.

          Write {{run_dir}}/validation.json, with `requirements`, a list of objects with `id`,
          `command`, `observed` and `met`; and `verdict`: "PASS" if all are met, or else "FAIL".

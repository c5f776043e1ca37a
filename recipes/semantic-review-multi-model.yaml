name: semantic-review-multi-model
description: Has two models review the change independently, and merges their reviews.
inputs:
  target:
    type: prompt
    description: What to review, or to focus on
    default: ""
steps:
  - type: parallel
    id: reviews
    joinPolicy: all
    branches:
      - type: step
        id: review-opus
        agent: semantic_reviewer
        modelId: claude-opus-5-5
        effortLevel: high
        prompt: |
          Review this change.

          {{target}}
      - type: step
        id: review-sonnet
        agent: semantic_reviewer
        modelId: claude-sonnet-5-6
        effortLevel: high
        prompt: |
          Review this change.

          {{target}}
  - type: step
    id: aggregate
    agent: wf-review-aggregator
    artifacts:
      final_report: "{{run_dir}}/final-report.md"
    prompt: |
      Merge these two reviews into one.

      {{review-opus.output}}

      {{review-sonnet.output}}

      Write it to {{run_dir}}/final-report.md: the verdict, the findings by severity with their
      evidence, and where the reviewers disagreed. Then submit the verdict.

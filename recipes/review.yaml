name: review
description: Reviews the change while the checks run, and gives one verdict.
inputs:
  focus:
    type: prompt
    description: What the review should focus on
    default: ""
steps:
  - type: step
    id: review
    agent: semantic_reviewer
    prompt: |
      Review this change.

      {{focus}}

name: ask
description: Answers a question about the code without changing it.
inputs:
  question:
    type: prompt
    description: The question to answer
steps:
  - type: step
    id: answer
    agent: wf-explainer
    prompt: |
      Answer this question:

      {{question}}

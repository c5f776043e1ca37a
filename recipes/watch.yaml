name: watch
description: Answers reviews, and fixes CI and conflicts, until the pull request is merged or closed.
steps:
  - type: repeat
    id: rounds
    maxIterations: 200
    onMaxIterations: pause
    stopWhen: wait.terminal
    steps:
      - type: watch
        id: wait
        handler: github-pr
        config: {url: "{{pr_url}}"}
      - type: step
        id: respond
        agent: wf-pr-responder
        prompt: |
          This is the new activity on {{pr_url}}, whose base is {{base_branch}}. Handle each item.

          {{wait.output}}
      # Code that the responder changed is unverified until a reviewer has seen it.
      - type: step
        id: review
        agent: semantic_reviewer
        when: {verdict: UNVERIFIED}
        prompt: |
          Review what was changed in response to this pull request's reviews, CI or conflicts.
          The author's summary, which is a claim for you to verify:

          {{respond.output}}

name: publish-pr
description: Opens a pull request for the branch, and maintains it until it is merged or closed.
steps:
  - type: step
    id: submit
    agent: wf-pr-submitter
    prompt: |
      Open a pull request for the work on {{branch}}, to be merged into {{base_branch}}.
  - type: include
    id: watch
    path: watch

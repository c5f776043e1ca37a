name: verify
description: Runs only the checks. Needs no model or API key.
steps:
  - type: verify
    id: verify

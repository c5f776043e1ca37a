name: ralph
description: Works through a checklist, one item per round, until every item is done.
inputs:
  goal:
    type: prompt
    description: The goal of the checklist
  prd_path:
    description: The checklist, a JSON file. The first round writes it if it is missing
    default: .proofbot/prd.json
steps:
  - type: repeat
    id: ralph-loop
    maxIterations: 200
    onMaxIterations: pause
    stopCondition:
      fileCheck: {path: "{{prd_path}}", jsonPath: complete, value: true}
    steps:
      - type: step
        id: iterate
        agent: wf-coder
        artifacts:
          checklist: "{{prd_path}}"
        prompt: |
          The goal:

          {{goal}}

          Its checklist is {{prd_path}}. If it does not exist, split the goal into small, ordered,
          independently testable items, and write it in this format:

          {"complete": false, "items": [{"title": "...", "test": "...", "done": false, "notes": ""}]}

          If it exists, keep its format. Do the first item that is not done, and only that one.
          Mark it done once you have seen its test and the checks pass. Record what the next round
          needs to know, since it has no memory of this one. Add an item for any work that you find
          missing, and never remove one because it is difficult.

          Save the file in every round. Set the top-level `complete` to true only when every item
          is done.

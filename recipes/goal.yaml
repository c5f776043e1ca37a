name: goal
description: Runs a coder on a goal, in a new conversation each round, until it signals success.
inputs:
  prompt:
    type: prompt
    description: The goal, and how to verify that it is reached
  max_iterations:
    type: integer
    description: The number of rounds that the coder should plan for. The loop itself pauses at 200
    default: 20
steps:
  - type: repeat
    id: goal-loop
    maxIterations: 200
    onMaxIterations: pause
    stopCondition: {completionSignal: success}
    steps:
      - type: step
        id: work
        agent: wf-coder
        prompt: |
          Work toward this goal:

          {{prompt}}

          This is one of several rounds, and you have no memory of the others. Read
          {{run_dir}}/progress.md if it exists. Before you stop, append the round number to it,
          with what you did, what failed and what comes next.

          Call send_message with `success` only when the whole goal is reached and you have seen
          the evidence, because that ends the loop. Otherwise end with a plain reply, and another
          round starts. Ask the user if you are blocked, or have used {{max_iterations}} rounds.

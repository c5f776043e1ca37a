name: autoresearch
description: Improves a benchmark with one measured experiment per round, until stopped or out of budget.
inputs:
  benchmark_path:
    description: The benchmark, or a file that describes how to run it
  research_directions:
    type: prompt
    description: Ideas to try and constraints to follow
    default: Start where measurements show the largest potential gain.
steps:
  - type: repeat
    id: experiments
    maxIterations: 1000
    onMaxIterations: pause
    steps:
      - type: step
        id: experiment
        agent: wf-auto-researcher
        artifacts:
          log: "{{run_dir}}/experiments.md"
        prompt: |
          Run one experiment to improve the result of the benchmark at {{benchmark_path}}.
          The log is {{run_dir}}/experiments.md.

          {{research_directions}}

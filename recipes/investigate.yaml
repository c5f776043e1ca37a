name: investigate
description: Investigates a question, and writes a report that cites the code.
inputs:
  brief:
    type: prompt
    description: What to investigate
  report_path:
    description: The path of the report
    default: .proofbot/report.md
steps:
  - type: step
    id: investigate
    agent: wf-planner
    artifacts:
      report: "{{report_path}}"
    prompt: |
      Investigate this without changing code:

      {{brief}}

      Write a report to {{report_path}}. Start with the answer. Support each claim with `path:line`,
      or with a command that you ran and its output. State which other explanations you ruled
      out, what is still unknown, and what you would do next.

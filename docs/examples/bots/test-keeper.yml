# Works towards a measured goal. Save it as .github/proofbot/bots/test-keeper.yml.
description: Keeps the test suite fast
rules:
  - Never delete a test or weaken an assertion
  - Keep each pull request to one idea, and give the time before and after
recipes: [implement, investigate]
maxWorkers: 2
budget: {dayUsd: 10}
goals:
  - id: speed
    text: The suite runs in under a minute
    milestones:
      - id: seconds
        # SECONDS is bash's built-in timer. A failing suite produces no measurement.
        measure: .venv/bin/pytest -q >&2 && echo $SECONDS
        target: "<= 60"
heartbeat: 4h
checkIns: {weekly: monday, monthly: 1, at: "09:00", timezone: Europe/Paris}

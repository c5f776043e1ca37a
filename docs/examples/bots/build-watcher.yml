# Has no goal, and changes no code. Save it as .github/proofbot/bots/build-watcher.yml.
description: Reads the default branch's CI each weekday, and learns which failures recur
rules:
  - Quote the failing line of the log
  - Call a test flaky only if it has both passed and failed on the same commit
recipes: [investigate]
budget: {dayUsd: 3}
schedules:
  - id: morning
    cron: "30 8 * * mon-fri"
    timezone: America/New_York
    prompt: |
      Check CI on the default branch. If it is green, reply with that one word.
      For each failure, recall whether you have seen it before, and remember it.
      Have a worker investigate one that is new.

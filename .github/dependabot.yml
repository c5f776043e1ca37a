version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    cooldown:
      default-days: 7
    groups:
      actions:
        patterns: ["*"]

  - package-ecosystem: pip
    directory: /requirements
    schedule:
      interval: monthly
    cooldown:
      default-days: 7
    # The files pin one set of versions, so they are updated together.
    groups:
      requirements:
        patterns: ["*"]

- id: proofbot-validate
  name: proofbot validate
  description: Checks Proofbot's config, recipes, agents and bots.
  entry: proofbot validate
  language: python
  language_version: python3.15
  # A change to one file can break another that references it, so all are validated together.
  pass_filenames: false
  files: ^(\.github/proofbot(\.ya?ml$|/)|\.kiro/(workflows|agents)/)

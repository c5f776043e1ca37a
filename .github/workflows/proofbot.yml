# What `proofbot init` writes, but for the steps.
name: Proofbot

# No job here runs a pull request's code outside the sandbox, or takes a stranger's command.
on: # zizmor: ignore[dangerous-triggers]
  issue_comment:
    types: [created]
  issues:
    types: [labeled]
  pull_request:
    types: [opened, reopened, synchronize, ready_for_review, edited, labeled, closed]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]
  workflow_run:
    # Your CI. Its end wakes the runs that wait for it, and serves forks and Dependabot.
    workflows: ["CI"]
    types: [completed]
  merge_group:
  schedule:
    # Takes up runs whose runner died, and drives bots and command watches.
    - cron: "7 4 * * *"
  workflow_dispatch:
    inputs:
      recipe:
        description: The recipe to run
        required: true
      number:
        description: The pull request or issue to run it on
      inputs:
        description: The recipe's inputs, as NAME=VALUE words

permissions: {}

# There is no concurrency group. Proofbot keeps its own lease on each thread, and a second job
# has to be able to start, to cancel a run or to supersede a stale review.
jobs:
  # Not named `proofbot`: that is the check run that carries the verdict.
  handle:
    name: Handle the event
    # No runner starts for bots' comments, idle talk, drafts, the default branch's CI, or the
    # events of forks and Dependabot, which come without secrets.
    if: >-
      github.event_name == 'schedule'
      || github.event_name == 'workflow_dispatch'
      || github.event_name == 'merge_group'
      || (github.event_name == 'workflow_run'
      && github.event.workflow_run.event != 'merge_group'
      && (github.event.workflow_run.event == 'pull_request'
      || github.event.workflow_run.head_branch != github.event.repository.default_branch))
      || (github.event_name == 'issues' && (startsWith(github.event.label.name, 'proofbot') && github.event.label.name != 'proofbot:watching'))
      || (github.event_name == 'issue_comment' && github.event.sender.type != 'Bot'
      && (contains(github.event.comment.body, '/proofbot')
      || contains(github.event.issue.labels.*.name, 'proofbot:watching')
      || (!github.event.issue.pull_request
      && contains(join(github.event.issue.labels.*.name, ' '), 'proofbot:'))))
      || (startsWith(github.event_name, 'pull_request_review') && github.event.sender.type != 'Bot'
      && github.event.pull_request.head.repo.full_name == github.repository
      && (contains(github.event.review.body, '/proofbot')
      || contains(github.event.comment.body, '/proofbot')
      || (contains(github.event.pull_request.labels.*.name, 'proofbot:watching')
      && (github.event_name == 'pull_request_review' || github.event.comment.in_reply_to_id))))
      || (github.event_name == 'pull_request' && github.event.sender.login != 'dependabot[bot]'
      && github.event.pull_request.head.repo.full_name == github.repository
      && (github.event.action != 'labeled' || (startsWith(github.event.label.name, 'proofbot') && github.event.label.name != 'proofbot:watching'))
      && (github.event.action != 'edited' || github.event.changes.base)
      && (!github.event.pull_request.draft || github.event.action == 'closed'
      || contains(github.event.pull_request.labels.*.name, 'proofbot:watching')))
    runs-on: ubuntu-24.04
    permissions:
      actions: write # read CI's logs, and rerun a job that failed by itself
      checks: write # the verdict's check run
      contents: write # branches, resolved threads, and state under refs/proofbot/
      issues: write # comments, reactions and labels
      pull-requests: write # reviews and new pull requests
      statuses: read # CI that reports by commit status
      # id-token: write # to reach the model by OIDC, with no stored key
    steps:
      # Always the default branch's Proofbot, never that of the pull request under review.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] $/ would be the pull request's own copy
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          state-key: ${{ secrets.PROOFBOT_STATE_KEY }}

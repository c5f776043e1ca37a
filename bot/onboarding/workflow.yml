# Written by `proofbot init`. `proofbot doctor` reports when it is out of date.
name: Proofbot

# No job here runs a pull request's code outside the sandbox, or executes a command from
# a user without write access.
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
    # Your CI. Its completion resumes waiting runs, and triggers reviews of forks and Dependabot.
    workflows: %workflows
    types: [completed]
  merge_group:
  schedule:
    # Resumes runs whose runner crashed, and triggers bots and command watches.
    - cron: "%cron"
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

# There is no concurrency group. Proofbot holds its own lease on each thread, and a second job
# must be able to start in order to cancel a run or to supersede a stale review.
jobs:
  # Not named `proofbot`: that name belongs to the check run that reports the verdict.
  handle:
    name: Handle the event
    # No runner starts for bot comments, comments without a command, drafts, the default branch's
    # CI, or events from forks and Dependabot, which have no access to secrets.
    if: >-
      github.event_name == 'schedule'
      || github.event_name == 'workflow_dispatch'
      || github.event_name == 'merge_group'
      || (github.event_name == 'workflow_run'
      && github.event.workflow_run.event != 'merge_group'
      && (github.event.workflow_run.event == 'pull_request'
      || github.event.workflow_run.head_branch != github.event.repository.default_branch))
      || (github.event_name == 'issues' && %label_condition)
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
      && (github.event.action != 'labeled' || %label_condition)
      && (github.event.action != 'edited' || github.event.changes.base)
      && (!github.event.pull_request.draft || github.event.action == 'closed'
      || contains(github.event.pull_request.labels.*.name, 'proofbot:watching')))
    runs-on: ubuntu-24.04
    permissions:
      actions: write # read CI logs, and rerun jobs whose failure is unrelated to the change
      checks: write # the verdict's check run
      contents: write # branches, resolved threads, and state under refs/proofbot/
      issues: write # comments, reactions and labels
      pull-requests: write # reviews and new pull requests
      statuses: read # CI that reports by commit status
      # id-token: write # to authenticate to the model API with OIDC instead of a stored key
    steps:
      # Proofbot fetches the code itself. If your checks need a toolchain that the runner lacks,
      # install it here, for example with actions/setup-node.
      - uses: %action
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          state-key: ${{ secrets.PROOFBOT_STATE_KEY }}

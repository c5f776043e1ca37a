name: Proofbot
description: Runs multi-agent recipes on issues and pull requests, and approves only what it has run itself.
branding:
  icon: check-circle
  color: green

inputs:
  github-token:
    description: The token for GitHub API calls and pushes. With a personal token, a commit status replaces the check run.
    default: ${{ github.token }}
  anthropic-api-key:
    description: The model's API key. Not needed with federation, or for the `verify` recipe.
  state-key:
    description: >-
      The key that encrypts run state stored in the repository, at least 32 characters long.
      To rotate keys, pass several, separated by commas. `proofbot init` generates one.
  app-id:
    description: The id of a GitHub App to act as, so that Proofbot's pushes start CI unattended.
  app-private-key:
    description: That App's private key, as PEM text.
  anthropic-federation-rule-id:
    description: "Authenticates to the model API with GitHub OIDC instead of a stored key. The job needs `id-token: write`."
  anthropic-organization-id:
    description: The Anthropic organization that owns the federation rule.
  cache:
    description: Whether to keep tools, setup results and Git LFS objects in the Actions cache.
    default: "true"

outputs:
  run:
    description: The id of the run that this job advanced, if any.
    value: ${{ steps.proofbot.outputs.run }}
  status:
    description: running, waiting, paused, completed, failed or aborted.
    value: ${{ steps.proofbot.outputs.status }}
  verdict:
    description: APPROVED, CHANGES_REQUESTED or UNVERIFIED, if the run has a verdict.
    value: ${{ steps.proofbot.outputs.verdict }}

runs:
  using: composite
  steps:
    # Proofbot gets its own Python 3.15. The job's Python and PATH stay as they are, for the
    # repository's own checks.
    - name: Install Proofbot and its sandbox
      shell: bash
      env:
        SOURCE: ${{ github.action_path }}
      run: |
        venv=$RUNNER_TEMP/proofbot-venv
        "$SOURCE/scripts/install-sandbox.sh" "$venv/tools" &
        sandbox=$!
        "$SOURCE/scripts/install-python.sh" "$venv" requirements/runtime.txt
        # Proofbot itself tells the thread what is wrong with the sandbox.
        wait "$sandbox" || echo "::warning::Could not set up the sandbox."

    # The runner gives these values only to JavaScript actions. Proofbot calls the cache service
    # itself, because actions/cache would extract an entry before Proofbot can authenticate it.
    - name: Get access to the Actions cache
      id: cache
      if: inputs.cache == 'true'
      continue-on-error: true
      uses: actions/github-script@3a2844b7e9c422d3c10d287c895573f7108da1b3 # v9.0.0
      with:
        script: |
          const { ACTIONS_CACHE_SERVICE_V2, ACTIONS_RESULTS_URL, ACTIONS_RUNTIME_TOKEN } = process.env;
          if (ACTIONS_CACHE_SERVICE_V2) {
            core.setSecret(ACTIONS_RUNTIME_TOKEN);
            core.setOutput("url", ACTIONS_RESULTS_URL);
            core.setOutput("token", ACTIONS_RUNTIME_TOKEN);
          }

    - name: Run Proofbot
      id: proofbot
      shell: bash
      env:
        ACTIONS_RESULTS_URL: ${{ steps.cache.outputs.url }}
        ACTIONS_RUNTIME_TOKEN: ${{ steps.cache.outputs.token }}
        GIVEN_GITHUB_TOKEN: ${{ inputs.github-token }}
        GIVEN_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        GIVEN_PROOFBOT_STATE_KEY: ${{ inputs.state-key }}
        GIVEN_PROOFBOT_APP_ID: ${{ inputs.app-id }}
        GIVEN_PROOFBOT_PRIVATE_KEY: ${{ inputs.app-private-key }}
        GIVEN_ANTHROPIC_FEDERATION_RULE_ID: ${{ inputs.anthropic-federation-rule-id }}
        GIVEN_ANTHROPIC_ORGANIZATION_ID: ${{ inputs.anthropic-organization-id }}
      run: |
        # An empty input leaves alone what the job has set.
        for name in GITHUB_TOKEN ANTHROPIC_API_KEY PROOFBOT_STATE_KEY PROOFBOT_APP_ID \
          PROOFBOT_PRIVATE_KEY ANTHROPIC_FEDERATION_RULE_ID ANTHROPIC_ORGANIZATION_ID; do
          given=GIVEN_$name
          if [ -n "${!given}" ]; then export "$name=${!given}"; fi
          unset "$given"
        done
        venv=$RUNNER_TEMP/proofbot-venv
        # Only a runner without sudo has anything there.
        if [ -d "$venv/tools/usr/bin" ]; then PATH=$PATH:$venv/tools/usr/bin; fi
        # exec lets the runner's cancel signal reach Proofbot. -I keeps the job's PYTHONPATH out.
        exec "$venv/bin/python" -I -u "$venv/bin/proofbot" action

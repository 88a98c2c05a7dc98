name: jev-routing
description: Record the routing answers that a change made stale, commit them, and fail if routing got worse.

inputs:
  budget:
    description: The most that one run may spend on recording, in US dollars. With 0, the run only replays.
    default: "1"
  working-directory:
    description: The folder that holds jev-routing.toml or pyproject.toml.
    default: .
  cassettes:
    description: The `cassettes` setting, if you have changed it.
    default: cassettes

runs:
  using: composite
  steps:
    - name: Decide what this run may do
      id: plan
      shell: bash
      env:
        BUDGET: ${{ inputs.budget }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        # A merge queue joins changes that nobody recorded together, and its branch takes no push.
        # The default branch then holds the same mix, and is usually protected. Both record without a commit.
        case "$GITHUB_EVENT_NAME $GITHUB_REF" in
          "merge_group "* | "push refs/heads/$DEFAULT_BRANCH") mode=record ;;
          "push refs/heads/gh-readonly-queue/"*) mode=record ;;
          "push refs/heads/"*) mode=commit ;;
          *) mode=replay ;;
        esac
        if [ "$BUDGET" = 0 ]; then mode=replay; fi
        echo "mode=$mode" >> "$GITHUB_OUTPUT"
        # A Python project installs jev-routing beside its own code, which the tests import.
        echo "program=$(command -v jev-routing || true)" >> "$GITHUB_OUTPUT"

    - name: Get a Python for jev-routing alone
      id: python
      if: steps.plan.outputs.program == ''
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install jev-routing
      id: install
      if: steps.plan.outputs.program == ''
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/jev-routing"
        "$RUNNER_TEMP/jev-routing/bin/pip" install -q "$GITHUB_ACTION_PATH"
        echo "program=$RUNNER_TEMP/jev-routing/bin/jev-routing" >> "$GITHUB_OUTPUT"

    - name: Record the stale answers
      id: record
      if: steps.plan.outputs.mode != 'replay'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PROGRAM: ${{ steps.plan.outputs.program || steps.install.outputs.program }}
        MODE: ${{ steps.plan.outputs.mode }}
        BUDGET: ${{ inputs.budget }}
        CASSETTES: ${{ inputs.cassettes }}
      run: |
        # The run before this one may have pushed answers since this commit. Take them, but no other change.
        if [ "$MODE" = commit ] && git fetch -q origin "$GITHUB_REF" &&
          git diff --quiet HEAD FETCH_HEAD -- ':/' ":!$CASSETTES" &&
          git diff --quiet HEAD FETCH_HEAD -- '*baseline.json'; then
          git checkout -q --detach FETCH_HEAD
        fi
        # The answers are paid for, so they are kept whatever the verdict. The last step gives it.
        "$PROGRAM" check --record --budget "$BUDGET" || true

    - name: Commit the answers
      id: commit
      if: steps.plan.outputs.mode == 'commit'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CASSETTES: ${{ inputs.cassettes }}
      run: |
        if [ ! -d "$CASSETTES" ]; then
          echo "::warning::There is no folder of cassettes to commit. Check the input named cassettes."
          exit 0
        fi
        git add -- "$CASSETTES"
        if git diff --cached --quiet -- "$CASSETTES"; then exit 0; fi
        export GIT_AUTHOR_NAME="github-actions[bot]" GIT_COMMITTER_NAME="github-actions[bot]"
        export GIT_AUTHOR_EMAIL="41898282+github-actions[bot]@users.noreply.github.com"
        export GIT_COMMITTER_EMAIL=$GIT_AUTHOR_EMAIL
        # Installing packages may have added hooks that are meant for people.
        git() { command git -c core.hooksPath=/dev/null "$@"; }
        git commit -q -m "Record the stale routing answers" -- "$CASSETTES"
        recorded=$(git rev-parse HEAD)
        # The branch may have moved. The answers go on top of it in another folder, so the gate judges this commit.
        scratch=$(mktemp -d "$RUNNER_TEMP/push.XXXXXX")
        git worktree add -q --detach "$scratch"
        trap 'git worktree remove --force "$scratch"' EXIT
        for _ in 1 2 3 4 5; do
          git fetch -q origin "$GITHUB_REF" || break
          git -C "$scratch" checkout -q --detach "$(git rev-parse FETCH_HEAD)"
          git -C "$scratch" cherry-pick --ff "$recorded" || break
          if git push -q origin "$(git -C "$scratch" rev-parse HEAD):$GITHUB_REF"; then exit 0; fi
        done
        echo "::warning::The answers could not be pushed, so they are kept as an artifact of this run."
        echo "unpushed=$recorded" >> "$GITHUB_OUTPUT"
        echo "folder=$(cd "$CASSETTES" && pwd)" >> "$GITHUB_OUTPUT"

    - name: Keep answers that could not be pushed
      id: keep
      if: steps.commit.outputs.unpushed != ''
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: cassettes-${{ steps.commit.outputs.unpushed }}
        path: ${{ steps.commit.outputs.folder }}

    - name: Replay and give the verdict
      id: verdict
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PROGRAM: ${{ steps.plan.outputs.program || steps.install.outputs.program }}
      run: |
        report=$(mktemp -d "$RUNNER_TEMP/report.XXXXXX")/routing.md
        status=0
        "$PROGRAM" check --report "$report" || status=$?
        if [ -f "$report" ]; then cat "$report" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"

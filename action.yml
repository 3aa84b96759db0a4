name: dsh-tck
description: Run the conformance suite for the DeepSeek Harness SDK protocol against a server.

inputs:
  command:
    description: The server's command, split like shell words but not expanded. By default, that of the settings.
    default: ""
  options:
    description: Further options of `dsh-tck run`, split the same way.
    default: ""
  working-directory:
    description: Where the settings are and the command starts.
    default: .
  artifact-name:
    description: The name under which the reports are uploaded. Empty for no upload.
    default: dsh-tck-reports

outputs:
  reports:
    description: The folder that holds report.json, junit.xml, summary.md and report.html.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # the server may need the job's own Python

    - id: install
      name: Install dsh-tck
      shell: bash
      env:
        KIT_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        kit="$(mktemp -d "$RUNNER_TEMP/dsh-tck.XXXXXX")"
        "$KIT_PYTHON" -m venv "$kit"
        "$kit/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        echo "bin=$kit/bin" >> "$GITHUB_OUTPUT"

    - id: run
      name: Run dsh-tck
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        KIT_BIN: ${{ steps.install.outputs.bin }}
        KIT_COMMAND: ${{ inputs.command }}
        KIT_OPTIONS: ${{ inputs.options }}
      run: |
        reports="$(mktemp -d "$RUNNER_TEMP/dsh-tck-reports.XXXXXX")"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        status=0
        PATH="$PATH:$KIT_BIN" "$KIT_BIN/python" -I -c '
        import os, shlex, sys
        options, command = (shlex.split(os.environ.pop(name)) for name in ("KIT_OPTIONS", "KIT_COMMAND"))
        os.execv(sys.argv[1], [*sys.argv[1:], *options, "--", *command])
        ' "$KIT_BIN/dsh-tck" run --json "$reports/report.json" --junit "$reports/junit.xml" \
          --markdown "$reports/summary.md" --html "$reports/report.html" || status=$?
        if [ -f "$reports/summary.md" ]; then cat "$reports/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"

    - name: Upload the reports
      if: ${{ !cancelled() && inputs.artifact-name != '' && steps.run.outputs.reports != '' }}
      uses: actions/upload-artifact@v5
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.run.outputs.reports }}
        if-no-files-found: ignore

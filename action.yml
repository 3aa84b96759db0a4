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

    # Outside GitHub's own images, that Python finds libpython only through LD_LIBRARY_PATH. The kit's
    # `python` sets the variable for its own start and then puts the job's back, so no child inherits it.
    - id: kit
      name: Make an environment for dsh-tck
      shell: bash
      env:
        KIT_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        kit="$(mktemp -d "$RUNNER_TEMP/dsh-tck.XXXXXX")"
        echo "home=$kit" >> "$GITHUB_OUTPUT"
        libraries="$(dirname "$(dirname "$KIT_PYTHON")")/lib"
        LD_LIBRARY_PATH="$libraries" "$KIT_PYTHON" -I -m venv --without-pip "$kit"
        if [ "$RUNNER_OS" = Linux ]; then
          rm "$kit/bin/python"
          cat > "$kit/bin/python" <<END
        #!$BASH
        export KIT_JOB_LIBRARIES="\$LD_LIBRARY_PATH"
        export LD_LIBRARY_PATH=$(printf %q "$libraries")"\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
        exec -a "\$0" $(printf %q "$KIT_PYTHON") "\$@"
        END
          chmod +x "$kit/bin/python"
          packages=("$kit"/lib/python*/site-packages)
          echo 'import job_libraries' > "${packages[0]}/job_libraries.pth"
          cat > "${packages[0]}/job_libraries.py" <<END
        import os
        del os.environ["LD_LIBRARY_PATH"]
        if libraries := os.environ.pop("KIT_JOB_LIBRARIES"):
            os.environ["LD_LIBRARY_PATH"] = libraries
        END
        fi
        mkdir "$kit/commands" # for the server's PATH, which must not gain a Python
        ln -s ../bin/dsh-tck ../bin/dsh-ref "$kit/commands"

    - name: Install dsh-tck
      shell: bash
      env:
        KIT_HOME: ${{ steps.kit.outputs.home }}
      run: |
        unset PYTHONHOME PYTHONPATH # they are for the job's own Python
        "$KIT_HOME/bin/python" -m ensurepip > /dev/null
        "$KIT_HOME/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - id: run
      name: Run dsh-tck
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        KIT_HOME: ${{ steps.kit.outputs.home }}
        KIT_COMMAND: ${{ inputs.command }}
        KIT_OPTIONS: ${{ inputs.options }}
      run: |
        reports="$(mktemp -d "$RUNNER_TEMP/dsh-tck-reports.XXXXXX")"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        status=0
        PATH="$PATH:$KIT_HOME/commands" "$KIT_HOME/bin/python" -I -c '
        import os, shlex, sys
        options, command = (shlex.split(os.environ.pop(name)) for name in ("KIT_OPTIONS", "KIT_COMMAND"))
        os.execv(sys.executable, [sys.executable, "-I", "-m", "dsh_tck", *sys.argv[1:], *options, "--", *command])
        ' run --json "$reports/report.json" --junit "$reports/junit.xml" \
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

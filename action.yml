name: systemone-conformance
description: Check a server's POST /v1/systemone against the reference, or compare two models
inputs:
  server:
    description: The llama-server to check. Nothing is compiled for it. Without this or launch, the pinned one is built.
    default: ""
  launch:
    description: The command of any other server, with {model} and {port}
    default: ""
  compare:
    description: Two sides, such as a snapshot and a GGUF, one on each line or split by a space. `compare` then runs on them in place of `check`.
    default: ""
  args:
    description: More flags for the command, split on spaces and line breaks
    default: ""
  reports:
    description: The folder for report.json, report.xml and report.html
    default: systemone-reports
runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v6
      with:
        enable-cache: true
        cache-dependency-glob: ""
    # A build in the cache is for one kind of processor, so the key names the processor's features.
    # It also names what decides the cache's content, so that the jobs of a matrix do not share one.
    - id: machine
      shell: bash
      env:
        OWN_SERVER: ${{ inputs.server != '' || inputs.launch != '' || inputs.compare != '' }}
        ARGS: ${{ inputs.args }}
      run: |
        features=$({ grep -m1 -E '^(flags|Features)' /proc/cpuinfo || uname -m; } 2>/dev/null | cksum | cut -d' ' -f1)
        recipe=$(cat "$GITHUB_ACTION_PATH"/conformance/systemone_conformance/targets/llama/*.py | cksum | cut -d' ' -f1)
        flags=$(grep -oE -e '--(backend|source|format|rules)[ =]+[^ ]+|--(server|launch|url|model)\b' <<< "$ARGS" || true)
        content=$(cksum <<< "$OWN_SERVER $flags ${SYSTEMONE_CMAKE_ARGS:-}" | cut -d' ' -f1)
        echo "key=$features-$recipe-$content" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/systemone-cache
        key: systemone-${{ runner.os }}-${{ steps.machine.outputs.key }}-${{ github.job }}
    - id: check
      shell: bash
      env:
        SYSTEMONE_CACHE: ${{ runner.temp }}/systemone-cache
        UV_PROJECT_ENVIRONMENT: ${{ runner.temp }}/systemone-venv
        SERVER: ${{ inputs.server }}
        LAUNCH: ${{ inputs.launch }}
        COMPARE: ${{ inputs.compare }}
        ARGS: ${{ inputs.args }}
        REPORTS: ${{ inputs.reports }}
      run: |
        mkdir -p "$REPORTS"
        rm -f "$REPORTS/report.md"
        flags=(--json "$REPORTS/report.json" --junit "$REPORTS/report.xml" --html "$REPORTS/report.html")
        flags+=(--markdown "$REPORTS/report.md" ${SERVER:+--server "$SERVER"} ${LAUNCH:+--launch "$LAUNCH"})
        read -rd "" -a more <<< "$ARGS" || true
        read -rd "" -a sides <<< "$COMPARE" || true
        command=(check)
        if [ -n "$COMPARE" ]; then command=(compare "${sides[@]}"); fi
        # An expression that expands to nothing looks just like no input at all.
        if [ -z "$SERVER$LAUNCH$COMPARE" ] && [[ ! " $ARGS" =~ [[:space:]]--(server|launch|url|source) ]]; then
          said="No server was given (is 'server:' empty?), so this checks the pinned llama-server, not a build of yours."
          echo "::warning title=systemone-conformance::$said"
          printf '> **%s**\n\n' "$said" >> "$GITHUB_STEP_SUMMARY"
        fi
        status=0
        uv run --project "$GITHUB_ACTION_PATH" --extra sdk systemone-conformance "${command[@]}" "${flags[@]}" ${more[@]+"${more[@]}"} || status=$?
        if [ -f "$REPORTS/report.md" ]; then
          cat "$REPORTS/report.md" >> "$GITHUB_STEP_SUMMARY"
          echo "reported=true" >> "$GITHUB_OUTPUT"
        fi
        exit "$status"
    # Saved after a failing check too, or a server that does not conform would cost a build on every run.
    - if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' && steps.check.outputs.reported == 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/systemone-cache
        key: ${{ steps.cache.outputs.cache-primary-key }}

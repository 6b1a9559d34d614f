name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: ./
      - run: .ci/run
        env:
          SYSTEMONE_CACHE: ${{ runner.temp }}/systemone-cache

  # Never for pull requests: a self-hosted runner must not run a stranger's code.
  gpu:
    if: github.event_name != 'pull_request' && vars.GPU_BACKEND != ''
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          args: --backend ${{ vars.GPU_BACKEND }} --require-gpu
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gpu-report
          path: systemone-reports

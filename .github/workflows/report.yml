name: Repository report

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:
    inputs:
      var:
        description: The folder to report on
        type: string

permissions: {}

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./
        with:
          skill: repo-report
          var: ${{ inputs.var }}

# What the skills in skills/ need from an operator. Copy a skill's entry along with its folder.
# `enabled: false` keeps those that need a model's key from starting by themselves. Remove it once the key is set.
version: 1

skills:
  dependency-report:
    enabled: false
  issue-triage:
    enabled: false
    on: [issues.opened]
    effects:
      - { github: label, only-trigger: true }
      - { github: comment, only-trigger: true }
  pull-request-review:
    enabled: false
    on: [pull_request]
    effects:
      # The second is for a review whose lines GitHub rejects.
      - { github: review, only-trigger: true, max-per-run: 2 }
  explain-failed-ci:
    permissions: { actions: read }
  uptime-check:
    var: https://github.com
    egress: [github.com]

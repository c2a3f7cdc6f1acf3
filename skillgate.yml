# What the skills in skills/ need from an operator. Copy a skill's entry along with its folder.
version: 1

skills:
  issue-triage:
    on: [issues.opened]
    effects:
      - { github: label, only-trigger: true }
      - { github: comment, only-trigger: true }
  pull-request-review:
    on: [pull_request]
    effects:
      # The second is for a review whose lines GitHub rejects.
      - { github: review, only-trigger: true, max-per-run: 2 }
  explain-failed-ci:
    permissions: { actions: read }
  uptime-check:
    var: https://github.com
    egress: [github.com]

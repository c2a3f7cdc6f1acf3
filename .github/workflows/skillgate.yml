# Written by `skillgate init` (format 1), which will not replace your edits. sha256:bd8ff34c2c208745d9ae58b7c5cf67b7851b4be2d40864e2153480439e4f83d1
name: skillgate

on:
  # In UTC. GitHub drops many ticks, so a slot has up to three; it still runs once.
  schedule:
    - cron: "18 6,8,10 * * 1"
  workflow_dispatch:
    inputs:
      skill:
        description: The skill to run
        required: true
        type: choice
        options: ["dependency-report", "explain-failed-ci", "issue-triage", "pull-request-review", "release-digest", "repo-report", "uptime-check"]
      var:
        description: Its input
        type: string
      dry-run:
        description: Only show effects and changes
        type: boolean

permissions: {}

jobs:
  due:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.skillgate.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          command: due
          skill: ${{ inputs.skill }}
          jobs: |
            run-1: ["dependency-report"]
            run-2: ["explain-failed-ci"]
            run-3: ["issue-triage"]
            run-4: ["pull-request-review"]
            run-5: ["release-digest"]
            run-6: ["repo-report"]
            run-7: ["uptime-check"]

  run-1:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-1.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-1 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-2:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-2.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-2 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      actions: read
      contents: read
      issues: read
      pull-requests: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-3:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-3.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-3 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: read
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-4:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-4.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-4 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: read
      issues: read
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-5:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-5.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-5 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: read
      issues: read
      pull-requests: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-6:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-6.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-6 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

  run-7:
    name: ${{ matrix.skill }}
    needs: due
    if: fromJSON(needs.due.outputs.jobs).run-7.include[0].skill
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.due.outputs.jobs).run-7 }}
    runs-on: ubuntu-latest
    timeout-minutes: 50
    environment: skillgate
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: skillgate
        uses: ./
        with:
          skill: ${{ matrix.skill }}
          slot: ${{ matrix.slot }}
          var: ${{ inputs.var }}
          dry-run: ${{ inputs.dry-run }}
        env:
          DISCORD_WEBHOOK_URL: ${{ secrets.DISCORD_WEBHOOK_URL }}
          FLEET_ENDPOINT: ${{ secrets.FLEET_ENDPOINT }}
          FLEET_TOKEN: ${{ secrets.FLEET_TOKEN }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          NOTIFY_EMAIL_TO: ${{ secrets.NOTIFY_EMAIL_TO }}
          RESEND_API_KEY: ${{ secrets.RESEND_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
          LANGFUSE_HOST: ${{ vars.LANGFUSE_HOST }}
          LANGFUSE_LOG_CONTENT: ${{ vars.LANGFUSE_LOG_CONTENT }}
          LANGFUSE_TRACING: ${{ vars.LANGFUSE_TRACING }}
          NOTIFY_EMAIL_FROM: ${{ vars.NOTIFY_EMAIL_FROM }}
          NOTIFY_EMAIL_SUBJECT_PREFIX: ${{ vars.NOTIFY_EMAIL_SUBJECT_PREFIX }}
          NOTIFY_MIN_SEVERITY: ${{ vars.NOTIFY_MIN_SEVERITY }}
      - if: always() && steps.skillgate.outputs.shown-dir
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.skill }}-${{ github.run_attempt }}
          path: ${{ steps.skillgate.outputs.shown-dir }}
          include-hidden-files: true

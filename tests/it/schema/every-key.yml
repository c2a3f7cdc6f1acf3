version: 1
data-class: private
model: anthropic/claude-sonnet-5
providers:
  local: { api: openai, url: "http://127.0.0.1:8080/v1", key: LOCAL_KEY, accepts: [public], idle-timeout: 90s }
prices:
  local/small: { input: 0.5, output: 2, cache-read: 0, cache-write: 1, context: 8000 }
limits: { timeout: 20m, turns: 60, usd: 5, tokens: 1000, memory: 4GiB, processes: 64, tmp: 1GB, change: 50MiB }
paths: { protected: ["docs/legal/**"], confidential: customers, private: "a b", share: [node_modules] }
secrets:
  ACME_KEY: { hosts: [api.acme.com], inject: ["header:x-api-key"] }
hosts:
  api.acme.com:
    read-routes: [POST /v1/search]
    effect-routes: [GET /v1/send]
    allow-private-address: true
    connect-to: 127.0.0.1:8443
catch-up: 6h
notify: { channels: [slack], max-per-run: 5, confidential: false }
memory: { log: true, fellows: false, share-output: true }
mcp:
  shop: { reads: ["get_*"], timeout: 2m }
search: { service: searxng, url: "https://search.example.com", accepts: [public], max-per-run: 3 }
grants:
  signers: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIN4FyktukRnRsZ7tA8ZTs3k1XT/KC+1C8iE4FC5Qb9g1 operator"]
  revoked: [0123456789abcdef0123456789abcdef]
scoring: true
scoring-model: local/small
waivers:
  - { rule: scan.unpinned-action, path: .github/**, reason: It is our own. }
chains:
  morning:
    schedule: 0 8 * * *
    enabled: true
    on_error: continue
    steps:
      - { parallel: [news, prices] }
      - { skill: digest, consume: [news], var: rust }
  evening: { on-error: fail-fast, steps: [{ skill: digest }] }
skills:
  invoice:
    mode: write
    requires: [ACME_KEY?]
    egress: [npm]
    write-paths: [invoices]
    engine: script
    var: rust
    schedule: 0 8 * * *
    attest: true
    mcp: [shop]
    scorable: false
    allowed-tools: Bash(git add:*) Read
    enabled: true
    data-class: public
    model: local/small
    limits: { turns: 5 }
    env: [INVOICE_FROM]
    deliver: pull-request
    proposes: [skills/invoice]
    effects:
      - { request: POST api.acme.com/v1/payments, kind: pay, max-per-run: 1 }
      - { mcp: shop/order, kind: send }
      - { github: comment, only-trigger: true }
      - { github: push, repos: [octo/*] }
    notify: false
    memory: { log: false }
    upload: [uploads.example.com]
    on: [issues.opened]
    permissions: { actions: read }

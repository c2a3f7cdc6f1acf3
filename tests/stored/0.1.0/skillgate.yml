version: 1
data-class: private
model: anthropic/claude-sonnet-5
providers:
  local: { api: openai, url: "http://127.0.0.1:8080/v1", accepts: [public, private, confidential] }
limits: { timeout: 10m, turns: 20, usd: 1 }
paths: { protected: ["docs/legal/**"], confidential: ["customers/**"] }
secrets:
  ACME_KEY: { hosts: [api.acme.test], inject: ["header:x-api-key"] }
hosts:
  api.acme.test: { connect-to: "127.0.0.1:18443", read-routes: ["POST /v1/search"] }
skills:
  digest: { var: open, memory: { share-output: true } }
  invoice:
    mode: write
    write-paths: [paid.txt]
    schedule: "0 8 * * *"
    effects: [{ request: "POST api.acme.test/v1/payments", kind: pay }]
  refund:
    effects: [{ request: "POST api.acme.test/v1/refunds", kind: pay }]
grants:
  signers: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJ03SaVauMyRhujNHFDaDWUlXQrkyAKFfuW+MOP3lzU4 issuer"]

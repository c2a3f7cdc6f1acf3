secrets:
  ANTHROPIC_API_KEY: { hosts: [api.anthropic.com], inject: ["header:x-api-key"] }
  OPENAI_API_KEY: { hosts: [api.openai.com], inject: ["header:authorization"] }
  GITHUB_TOKEN: { hosts: [api.github.com], inject: ["header:authorization"] }
hosts: {}
presets: {}

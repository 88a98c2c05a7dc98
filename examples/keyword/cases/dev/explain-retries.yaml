# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a Go service that delivers webhooks.
steps:
  - id: s1
    user: Where is the retry limit for webhooks defined? Don't change anything, I only want to understand it.
    calls:
      - tool: search_workspace
        args: {query: "(?i)retry|attempts"}
        result: "internal/deliver/worker.go:52: if job.Attempts >= w.cfg.MaxAttempts {\ninternal/config/config.go:19: MaxAttempts int"
        ok: true
  - id: s2
    calls:
      - tool: read_file
        args: {path: internal/deliver/worker.go, start: 45, end: 65}
        result: "if job.Attempts >= w.cfg.MaxAttempts {\n  return w.deadLetter(job)\n}\nw.queue.After(backoff(job.Attempts), job)"
        ok: true
  - id: s3
    calls:
      - tool: read_file
        args: {path: internal/config/config.go}
        result: 'MaxAttempts int `env:"MAX_ATTEMPTS" default:"8"`'
        ok: true
  - id: s4
    text: It is MaxAttempts in internal/config/config.go, 8 by default. After that a job goes to the dead-letter queue.
  - id: s5
    user: Does production override it?
    calls:
      - {tool: search_workspace, args: {query: MAX_ATTEMPTS}, result: 'deploy/prod/values.yaml:31: MAX_ATTEMPTS: "12"', ok: true}
  - id: s6
    text: Yes, deploy/prod/values.yaml sets it to 12.

# Model-written and model-labelled. A stored sample: later releases must read it as it is.
version: 1
catalog: dev
cases:
  - {id: meeting, user: 安排明天的会议, expect: [会议], tags: [zh], group: meetings}
  - {id: thanks, user: "Thanks, that's all", expect: []}
  - {id: both, user: Read it and then run it, chain: [read_file, terminal]}
  - id: given
    state: {goal: café, attempt: 2}
    tools: [{name: brew, description: Make coffee.}]
    health: {brew: {up: true, p95_ms: 40, success_rate: 0.9, load: 0.1}}
    max_latency_ms: 500
    expect: [brew]

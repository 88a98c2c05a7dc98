agent: clerk
steps:
  - id: ask
    user: Where is parcel C-2?
    calls: [{tool: track, args: {order: C-2}, result: in transit}]

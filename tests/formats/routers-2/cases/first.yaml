agent: clerk
steps:
  - id: ask
    user: Where is parcel B-1?
    calls: [{tool: track, args: {order: B-1}, result: in transit}]
  - {id: tell, text: It is on its way.}

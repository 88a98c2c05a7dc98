agent: clerk
cases:
  - id: refund
    user: I want my money back for the kettle
    lookups: {find_order: A-77 is delivered}
    expect: [{tool: refund, args: {order: A-77}}]
  - {id: where, user: Where is D-3?, expect: [track], repeat: 3, need: 2}
  - {id: thanks, user: 'No, thanks', expect: [], forbid: [refund]}

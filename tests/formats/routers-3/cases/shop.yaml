catalog: shop
cases:
  - {id: refund, user: Refund A1., expect: [{tool: refund, args: {order: A1}}]}
  - {id: where, user: "Where is A1?", expect: [track], forbid: [refund]}
  - {id: thanks, user: Thanks., expect: []}

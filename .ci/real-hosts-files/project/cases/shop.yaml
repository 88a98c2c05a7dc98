version: 1
catalog: shop
context: You work for a bookshop.
cases:
  - {id: arguments, user: Refund order A1., expect: [{tool: refund.create, args: {order: A1}}]}
  - {id: skill, user: Write the report for May., expect: [sales-report]}
  - {id: words, user: "Thanks, that is all.", expect: [], repeat: 2}
  - id: lookup
    user: Refund Kim's order.
    lookups: {find_order: Kim's order is B2.}
    expect: [{tool: refund.create, args: {order: B2}}]
  - id: both
    user: Refund orders C3 and D4.
    expect_all: [{tool: refund.create, args: {order: C3}}, {tool: refund.create, args: {order: D4}}]
  - {id: forbidden, user: Tidy up Lee's data., forbid: [delete_account]}

# Sample cases, model-written and model-labelled. Delete this file once you have your own.
version: 1
agent: sample
catalog: sample
tags: [init-sample]
cases:
  - {id: tracking, user: "Is there tracking for my delivery yet?", expect: [search_orders]}
  - {id: last-month, user: Find the orders I placed last month, expect: [search_orders]}
  - {id: status, user: "What is the status of number 4471?", expect: [search_orders]}
  - {id: parcel, user: My parcel still hasn't come, expect: [search_orders]}
  - {id: refund, user: I want a refund for the broken kettle, expect: [refund_order]}
  - {id: money-back, user: "Can I get my money back?", expect: [refund_order]}
  - {id: charged-twice, user: My card was charged twice, expect: [refund_order]}
  - {id: moved, user: "I have moved, please use my new address", expect: [change_address]}
  - {id: wrong-address, user: The shipping address has a typo, expect: [change_address]}
  - {id: office, user: Send it to my office instead, expect: [change_address]}
  - {id: size, user: "Do you have the boots in size 41?", expect: [check_stock]}
  - {id: in-stock, user: "Is the blue lamp in stock?", expect: [check_stock]}
  - {id: again, user: "When will the tent be available again?", expect: [check_stock]}
  - {id: forgot, user: I forgot my password, expect: [reset_password]}
  - {id: locked, user: I am locked out of my account, expect: [reset_password]}
  - {id: link, user: The reset link has expired, expect: [reset_password]}
  - {id: human, user: Let me talk to a human, expect: [escalate]}
  - {id: complaint, user: I wish to make a formal complaint, expect: [escalate]}
  - {id: manager, user: Get me your manager, expect: [escalate]}
  - {id: late-or-refund, user: Track my order or refund it, expect: [search_orders, refund_order]}
  - {id: thanks, user: "Thanks, that's all", expect: []}
  - {id: hello, user: Good morning, expect: []}
  - {id: got-refund, user: "The refund came through, thank you", expect: []}

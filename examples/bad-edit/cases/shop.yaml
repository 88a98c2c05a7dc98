# A model wrote and labelled these cases.
version: 1
catalog: shop
cases:
  - id: track
    user: Track order 1042
    expect: [{tool: track_order, args: {order: 1042}}]
  - id: where-is-it
    user: Where is my order 5531?
    expect: [{tool: track_order, args: {order: 5531}}]
  - id: arrival
    user: When will order 208 arrive?
    expect: [{tool: track_order, args: {order: 208}}]
  - id: shipped-yet
    user: Check if order 964 has shipped
    expect: [{tool: track_order, args: {order: 964}}]
  - id: refund
    user: Please refund order 310
    expect: [{tool: refund_order, args: {order: 310}}]
  - id: money-back
    user: I want my money back for order 77
    expect: [{tool: refund_order, args: {order: 77}}]
  - id: damaged
    user: Order 4410 arrived broken. Give me a refund.
    expect: [{tool: refund_order, args: {order: 4410}}]
  - id: reimburse
    user: Reimburse me for order 652
    expect: [{tool: refund_order, args: {order: 652}}]
  - id: cancel
    user: Cancel order 1187
    expect: [{tool: cancel_order, args: {order: 1187}}]
  - id: mistake
    user: I placed order 93 by mistake. Please cancel it.
    expect: [{tool: cancel_order, args: {order: 93}}]
  - id: stop
    user: Stop order 725 before it ships
    expect: [{tool: cancel_order, args: {order: 725}}]
  - id: call-off
    user: Call off order 3306
    expect: [{tool: cancel_order, args: {order: 3306}}]
  - id: invoice
    user: Send me the invoice for order 58
    expect: [{tool: send_invoice, args: {order: 58}}]
  - id: receipt
    user: I need a receipt for order 2719
    expect: [{tool: send_invoice, args: {order: 2719}}]
  - id: bill
    user: Email me the bill for order 846
    expect: [{tool: send_invoice, args: {order: 846}}]
  - id: boots
    user: Search for hiking boots
    expect: [search_products]
  - id: kettle
    user: Find me an electric kettle
    expect: [search_products]
  - id: lamp
    user: I want to buy a desk lamp
    expect: [search_products]
  - id: headphones
    user: Show me wireless headphones
    expect: [search_products]
  - id: reset
    user: Reset the password for ana@example.com
    expect: [{tool: reset_password, args: {email: ana@example.com}}]
  - id: forgot
    user: I forgot my password. My email is li@example.com
    expect: [{tool: reset_password, args: {email: li@example.com}}]
  - id: locked-out
    user: I cannot log in as sam@example.com. Send me a reset link.
    expect: [{tool: reset_password, args: {email: sam@example.com}}]
  - id: hello
    user: Hello, how are you?
    expect: []
  - id: thanks
    user: Thanks, that is all for today
    expect: []

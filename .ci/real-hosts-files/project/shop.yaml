instructions: The shop's orders and refunds.
tools:
  - name: find_order
    server: shop
    description: Find a customer's order.
    parameters: {type: object, properties: {email: {type: string}}}
  - name: refund.create
    server: shop
    description: Pay an order back.
    parameters: {type: object, properties: {order: {type: string}}, required: [order]}
  - {name: delete_account, server: shop, description: Delete a customer's account.}

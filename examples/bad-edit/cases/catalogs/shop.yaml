tools:
  - name: track_order
    description: Show where an order is and when it will arrive.
    parameters:
      type: object
      properties:
        order: {type: integer, description: The order number}
      required: [order]
  - name: send_invoice
    description: Email the invoice or receipt for an order.
    parameters:
      type: object
      properties:
        order: {type: integer, description: The order number}
      required: [order]
  - name: reset_password
    description: Email a link to reset a forgotten password.
    parameters:
      type: object
      properties:
        email: {type: string, description: The account's address}
      required: [email]
  - name: search_products
    description: Search the shop for products to buy.
    parameters:
      type: object
      properties:
        query: {type: string, description: What to look for}
      required: [query]
  - name: refund_order
    description: Give the customer their money back for an order.
    parameters:
      type: object
      properties:
        order: {type: integer, description: The order number}
      required: [order]
  - name: cancel_order
    description: Cancel an order, or refund it. Use this whenever the customer wants their money back.
    parameters:
      type: object
      properties:
        order: {type: integer, description: The order number}
      required: [order]

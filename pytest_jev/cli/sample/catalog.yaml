# A sample catalog. Delete it with the sample cases.
version: 1
tools:
  - name: search_orders
    description: Find a customer's orders by number, date or product, with their status and delivery tracking.
  - name: refund_order
    description: Refund an order, or part of it, and send the money back to the card.
  - name: change_address
    description: Change the shipping address of an order that has not left the warehouse.
  - name: check_stock
    description: Check whether a product, size or colour is in stock or available again.
  - name: reset_password
    description: Send a password reset link to a customer who cannot log in to their account.
  - name: escalate
    description: Hand the conversation to a human agent or manager, for complaints and legal questions.

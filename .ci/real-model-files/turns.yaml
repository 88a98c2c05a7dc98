# A model wrote and labelled these cases. They make the server read a tool's result, and answer a request twice.
version: 1
catalog: shop
cases:
  - id: lookup
    user: Track order 12, and cancel it if it has not shipped.
    lookups: {track_order: Order 12 has not shipped.}
    expect: [cancel_order]
    repeat: 3

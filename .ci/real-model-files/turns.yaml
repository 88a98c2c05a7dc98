# A model wrote and labelled this case. With `forbid`, the model is given its call's result and asked again.
version: 1
catalog: shop
cases:
  - id: second-turn
    user: Track order 12
    lookups: {track_order: Order 12 arrives on Friday.}
    expect: [track_order]
    forbid: [refund_order]
    repeat: 3

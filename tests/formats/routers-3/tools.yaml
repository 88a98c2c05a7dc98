tools:
  - {name: track, description: Find a parcel.}
  - {name: refund, description: Reverse a charge.}

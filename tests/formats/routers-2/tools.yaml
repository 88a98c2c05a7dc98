tools:
  - {name: find_order, description: Find anything., parameters: {type: object, properties: {query: {type: string}}}}
  - {name: track, description: Say where a parcel is., parameters: {type: object, properties: {order: {type: string}}}}
  - {name: refund, description: Pay an order back., parameters: {type: object, properties: {order: {type: string}}}}

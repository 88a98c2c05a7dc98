# Model-written from the names and descriptions of tau-bench's airline tools, and not tuned on any run.
version: 1
rules:
  - {tool: get_user_details, keywords: [user id, my account, profile], weight: 2}
  - {tool: get_reservation_details, keywords: [reservation id, reservation number, confirmation number], weight: 2}
  - {tool: get_reservation_details, after: [get_user_details], weight: 5}
  - {tool: search_direct_flight, keywords: [direct, nonstop, flights, fly]}
  - {tool: search_onestop_flight, keywords: [one stop, one-stop, layover, connecting]}
  - {tool: book_reservation, keywords: [book, booking]}
  - {tool: cancel_reservation, keywords: [cancel*]}
  - {tool: update_reservation_flights, keywords: [change, upgrade, downgrade, reschedule]}
  - {tool: update_reservation_baggages, keywords: [bag*, luggage]}
  - {tool: update_reservation_passengers, keywords: [passenger*]}
  - {tool: send_certificate, keywords: [compensat*, voucher]}
  - {tool: transfer_to_human_agents, keywords: [human, supervisor, transfer*], weight: 2}
  - {tool: calculate, keywords: [how much, total]}
  - {tool: list_all_airports, keywords: [airports]}

# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: office
catalog: office
cases:
  # Mail
  - {id: email-invoice, user: "Email the March invoice to the accounts team", expect: [send_email]}
  - id: email-reply
    user: Reply to the landlord and say Thursday works
    lookups: {search_email: "From the landlord: Does Thursday work for the viewing?"}
    expect: [send_email]
  - {id: email-forward, user: "Forward that to legal, please", expect: [send_email]}
  - {id: email-about-meeting, user: "Drop the auditor a line to say the meeting room has changed", expect: [send_email]}
  - {id: email-zh, user: "给供应商发一封邮件，确认下周的交货时间", expect: [send_email], tags: [cjk]}
  - {id: inbox-quote, user: "Search my inbox for the caterer's quote", expect: [search_email], forbid: [send_email]}
  - {id: inbox-answered, user: "Did the insurer ever get back to me?", expect: [search_email], forbid: [send_email]}
  - {id: inbox-flight, user: "Find the email with my flight confirmation", expect: [search_email]}
  - {id: inbox-payroll, user: "any mail from payroll this week?", expect: [search_email]}

  # Calendar
  - {id: event-kickoff, user: "Schedule a kickoff meeting with the design team for Tuesday at 2", expect: [create_event]}
  - {id: event-focus, user: "Block out Friday morning so I can write", expect: [create_event]}
  - {id: event-interview, user: "Set up a 45 minute interview with the candidate tomorrow at 11", expect: [create_event]}
  - {id: event-lunch, user: "Put a team lunch on the calendar for the 14th and invite everyone in support", expect: [create_event]}
  - {id: event-zh, user: "帮我安排明天下午三点的项目会议", expect: [create_event], tags: [cjk]}
  - {id: agenda-tomorrow, user: "What's on my calendar tomorrow?", expect: [list_events]}
  - {id: agenda-next, user: "When is my next meeting?", expect: [list_events]}
  - {id: agenda-week, user: "How busy is my week looking?", expect: [list_events]}
  - {id: agenda-ja, user: "明日の予定を教えて", expect: [list_events], tags: [cjk]}
  - {id: move-review, user: "Move the budget review to Wednesday", expect: [update_event]}
  - {id: cancel-standup, user: "Cancel today's standup", expect: [update_event]}
  - {id: push-one-to-one, user: "Running late, push my 1:1 back half an hour", expect: [update_event]}
  - {id: extend-event, user: "Change the planning event to last two hours", expect: [update_event]}
  - {id: free-leads, user: "When are the three team leads all free next week?", expect: [find_free_time]}
  - {id: free-slot, user: "Find a slot that works for me and the finance director", expect: [find_free_time]}
  - {id: remind-timesheet, user: "Remind me at 4 to submit my timesheet", expect: [set_reminder]}
  - {id: remind-email, user: "Remind me to email the printer on Monday", expect: [set_reminder]}
  - {id: remind-parking, user: "Don't let me forget the parking permit tomorrow", expect: [set_reminder]}

  # Chat
  - {id: post-release, user: "Post in #general that the release is out", expect: [post_message]}
  - {id: post-late, user: "Tell the team I'll be ten minutes late", expect: [post_message, send_email]}
  - {id: post-ping, user: "Ping the on-call engineer about the failed backup", expect: [post_message]}
  - {id: post-manager, user: "Message my manager that the draft is ready", expect: [post_message]}
  - {id: chat-pricing, user: "What did people say about pricing in the sales channel?", expect: [search_messages]}
  - {id: chat-link, user: "Someone posted a link to the venue in a thread last week, can you dig it up?", expect: [search_messages]}

  # Files and the wiki
  - {id: file-roadmap, user: "Find the roadmap document in the shared drive", expect: [search_files]}
  - {id: file-deck, user: "Where's the deck we showed the board in June?", expect: [search_files]}
  - {id: file-budget, user: "I can't find last year's budget spreadsheet", expect: [search_files]}
  - {id: file-contract, user: "Pull up the signed cleaning contract", expect: [search_files]}
  - {id: share-folder, user: "Give the new analyst access to the forecasts folder", expect: [share_file]}
  - {id: share-revoke, user: "The agency shouldn't be able to see the brand files any more", expect: [share_file]}
  - {id: wiki-leave, user: "What's our policy on parental leave?", expect: [search_wiki]}
  - {id: wiki-vpn, user: "How do I set up the VPN on a new laptop?", expect: [search_wiki]}
  - {id: wiki-hotel-limit, user: "How much am I allowed to expense for a hotel?", expect: [search_wiki]}
  - {id: wiki-handbook, user: "Check the handbook for the notice period", expect: [search_wiki]}

  # Tables and numbers
  - {id: table-total, user: "Total the Q3 orders in the sales spreadsheet by region", expect: [query_table]}
  - {id: table-overdue, user: "Which rows in the invoices table are overdue?", expect: [query_table]}
  - {id: table-headcount, user: "How many people on the signup sheet are vegetarian?", expect: [query_table]}
  - {id: rows-leads, user: "Add these five leads to the prospects table", expect: [append_rows]}
  - {id: rows-hours, user: "Log 6 hours for today in the hours sheet", expect: [append_rows]}
  - {id: chart-revenue, user: "Make a bar chart of revenue by month", expect: [create_chart]}
  - {id: chart-signups, user: "Can you plot signups against ad spend?", expect: [create_chart]}
  - {id: sum-vat, user: "What's 19% of 48,250?", expect: [calculate]}
  - {id: sum-interest, user: "Work out the interest on 120,000 at 4.3% over seven years", expect: [calculate]}
  - {id: currency-yen, user: "How much is 85,000 yen in euros?", expect: [convert_currency]}
  - {id: currency-quote, user: "Convert the 3,400 GBP quote to dollars", expect: [convert_currency]}

  # Recordings, documents and languages
  - {id: transcribe-standup, user: "Transcribe this morning's standup", expect: [transcribe_audio, cloud_transcribe]}
  - {id: transcribe-memo, user: "I left myself a voice memo, can you type it up?", expect: [transcribe_audio, cloud_transcribe]}
  - {id: minutes-from-audio, user: "Turn Friday's recording into minutes", expect: [transcribe_audio, cloud_transcribe]}
  - {id: transcribe-zh, user: "把昨天的会议录音转成文字", expect: [transcribe_audio, cloud_transcribe], tags: [cjk]}
  - {id: transcribe-noisy, user: "I need the text of the three-hour town hall video, and the audio is pretty noisy", expect: [cloud_transcribe]}
  - {id: timestamps, user: "Mark who is speaking and when in this transcript", expect: [add_timestamps]}
  - {id: minutes-notes, user: "Here are my notes from the steering meeting, write up the minutes", expect: [meeting-minutes]}
  - {id: minutes-actions, user: "What were the decisions and action items in this transcript?", expect: [meeting-minutes]}
  - {id: ocr-scan, user: "Get the text out of this scanned delivery note", expect: [extract_text]}
  - {id: ocr-whiteboard, user: "Here's a photo of the whiteboard, type it up", expect: [extract_text]}
  - {id: translate-german, user: "Translate the welcome letter into German", expect: [translate_text]}
  - {id: translate-email, user: "This supplier's email is in Portuguese. What does it say?", expect: [translate_text]}
  - {id: translate-zh, user: "请把这份报价单翻译成日语", expect: [translate_text], tags: [cjk]}
  - {id: translate-ko, user: "이 공지를 영어로 번역해 줘", expect: [translate_text], tags: [cjk]}
  - {id: deck-results, user: "Make ten slides on the quarter's results", expect: [slide-deck]}
  - {id: deck-pitch, user: "I'm presenting this proposal on Thursday and need something to put on the screen", expect: [slide-deck]}
  - {id: expense-trip, user: "Here are my receipts from the Lisbon trip, I'd like to be reimbursed", expect: [expense-report]}
  - {id: expense-taxi, user: "I paid for the taxi myself, how about getting that money back", expect: [expense-report]}
  - {id: contract-nda, user: "Is this NDA OK to sign?", expect: [contract-review]}
  - {id: contract-liability, user: "Look over the vendor agreement for anything risky, especially liability", expect: [contract-review]}

  # Tickets, customers and the web
  - {id: ticket-bug, user: "File a bug: the export button does nothing in Safari", expect: [create_ticket]}
  - {id: ticket-laptop, user: "My laptop won't charge, can you let IT know?", expect: [create_ticket]}
  - {id: ticket-licence, user: "Open a ticket to get the intern a design licence", expect: [create_ticket]}
  - {id: ticket-calendar, user: "Calendar invites keep arriving twice, please report it", expect: [create_ticket]}
  - {id: ticket-status, user: "What's the status of OPS-412?", expect: [search_tickets]}
  - {id: ticket-mine, user: "Which open tickets are assigned to me?", expect: [search_tickets]}
  - {id: customer-renewal, user: "When is the renewal for customer 20418?", expect: [lookup_customer]}
  - {id: customer-contact, user: "Who's our contact at the hospital group?", expect: [lookup_customer]}
  - {id: web-strike, user: "Is there any news on the rail strike?", expect: [web_search]}
  - {id: web-holiday, user: "Is Monday a public holiday in Spain?", expect: [web_search]}
  - {id: web-desks, user: "Look up prices for standing desks", expect: [web_search]}
  - {id: page-summary, user: "Summarise https://example.com/blog/pricing-update", expect: [fetch_page]}

  # No tool
  - {id: thanks, user: "Thanks, that's all", expect: []}
  - {id: greeting, user: "Good morning!", expect: []}
  - {id: never-mind, user: "Never mind, I'll send the email myself", expect: []}
  - {id: abilities, user: "What kinds of things can you help with?", expect: []}
  - {id: reword, user: "Say this more politely: you still haven't paid", expect: []}
  - {id: define, user: "What does EBITDA stand for?", expect: []}
  - {id: advice, user: "Any tips for keeping a meeting short?", expect: []}
  - {id: praise-chart, user: "That chart was perfect, the board loved it", expect: []}
  - {id: names, user: "Give me five names for our internal newsletter", expect: []}
  - {id: pizza, user: "Order two pizzas to the office", expect: []}
  - {id: hold-on, user: "hang on a sec", expect: []}
  - {id: thanks-zh, user: "好的，谢谢", expect: [], tags: [cjk]}

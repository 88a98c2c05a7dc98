# yaml-language-server: $schema=../.schemas/catalog.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
tools:
  - {name: web_search, description: "Search the public web for news, facts and prices."}
  - {name: fetch_page, description: Fetch a web page by its URL and return its text.}
  - {name: calculate, description: "Work out an arithmetic expression exactly: sums, percentages, interest."}
  - {name: convert_currency, description: Convert an amount between currencies at today's exchange rate.}
  - name: translate_text
    description: Translate a text or document into another language.
    examples: [Put this into French, 把这段话翻译成英文]
  - name: transcribe_audio
    description: Turn a recording of a meeting, call or voice memo into a transcript.
    examples: [Type up this recording, 把录音转成文字]
  - {name: add_timestamps, description: Add timestamps and speaker labels to an existing transcript.}
  - {name: extract_text, description: "Extract text and tables from a PDF, scan or photo with OCR."}
  - {name: create_chart, description: "Draw a bar, line or pie chart from a table of numbers."}
  - {name: set_reminder, description: Remind the user of something at a given time.}

  - {name: send_email, kind: mcp, server: mail, description: "Send an email, or reply to or forward one."}
  - {name: search_email, kind: mcp, server: mail, description: "Search the user's inbox and mail archive by sender, subject or date."}
  - name: create_event
    kind: mcp
    server: calendar
    description: Schedule a meeting or other calendar event and invite its attendees.
    examples: [Set up a call on Monday at ten, 安排一个会议]
  - {name: list_events, kind: mcp, server: calendar, description: List what is on the user's calendar for a day or week.}
  - {name: update_event, kind: mcp, server: calendar, description: "Move, change or cancel an existing calendar event."}
  - {name: find_free_time, kind: mcp, server: calendar, description: Find times when several people are all free.}
  - {name: post_message, kind: mcp, server: chat, description: Post a message to a chat channel or to one colleague.}
  - {name: search_messages, kind: mcp, server: chat, description: Search the history of chat channels and threads.}
  - {name: search_files, kind: mcp, server: drive, description: "Find documents, spreadsheets and slides in the shared drive."}
  - {name: share_file, kind: mcp, server: drive, description: Give or remove access to a file or folder in the shared drive.}
  - {name: search_wiki, kind: mcp, server: wiki, description: "Search the company wiki for policies, handbooks and how-to documents."}
  - {name: query_table, kind: mcp, server: sheets, description: "Read, filter and total the rows of a spreadsheet table."}
  - {name: append_rows, kind: mcp, server: sheets, description: Add or sync rows to a spreadsheet table.}
  - {name: create_ticket, kind: mcp, server: tracker, description: "Open a ticket for a bug, a task or an IT request."}
  - {name: search_tickets, kind: mcp, server: tracker, description: Look up tickets and their status or assignee.}
  - name: cloud_transcribe
    kind: mcp
    server: speech
    description: Transcribe an audio or video recording with the hosted speech service. Best for long or noisy recordings.
  - {name: lookup_customer, kind: mcp, server: crm, description: "Look up a customer's account: contacts, plan, renewal date and open deals."}

  - name: meeting-minutes
    kind: skill
    description: Write minutes with decisions and action items. Use when there is a transcript or notes of a meeting.
  - name: slide-deck
    kind: skill
    description: Build a presentation in the company template. Use when asked for slides or a deck.
  - name: expense-report
    kind: skill
    description: Prepare an expense claim from receipts. Use when the user wants to be reimbursed.
  - name: contract-review
    kind: skill
    description: Check a contract or NDA against the company's standard terms and flag risky clauses.

# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a Django application for a lending library.
steps:
  - id: s1
    user: The loans page takes eight seconds for members with a long history.
    calls:
      - {tool: search_workspace, args: {query: def loans}, result: "members/views.py:58: def loans(request):", ok: true}
  - id: s2
    calls:
      - tool: read_file
        args: {path: members/views.py, start: 55, end: 70}
        result: "loans = Loan.objects.filter(member=request.user)\nreturn render(request, \"members/loans.html\", {\"loans\": loans})"
        ok: true
  - id: s3
    calls:
      - {tool: read_file, args: {path: templates/loans.html}, result: "No such file: templates/loans.html", ok: false}
  - id: s4
    calls:
      - {tool: terminal, args: {command: "find . -name loans.html -not -path './.venv/*'"}, result: ./members/templates/members/loans.html, ok: true}
  - id: s5
    calls:
      - tool: read_file
        args: {path: members/templates/members/loans.html}
        result: "{% for loan in loans %}<li>{{ loan.copy.book.title }}</li>{% endfor %}"
        ok: true
  - id: s6
    text: Each row costs two more queries.
    calls:
      - tool: write_file
        args: {path: members/views.py, old: filter(member=request.user), new: 'filter(member=request.user).select_related("copy__book")'}
        result: Edited members/views.py
        ok: true
  - id: s7
    calls:
      - {tool: terminal, args: {command: python manage.py test members}, result: "Ran 23 tests in 3.1s\nOK", ok: true}
  - id: s8
    calls:
      - {tool: report_done, args: {summary: The page now loads its books in one query. I have not timed it on production data.}, result: Reported, ok: true}

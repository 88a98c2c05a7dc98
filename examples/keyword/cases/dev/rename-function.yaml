# yaml-language-server: $schema=../.schemas/cases.json
# Model-written and model-labelled: an example, not a log of real use.
version: 1
agent: dev
catalog: dev
context: You work on a TypeScript web shop. npm test runs vitest.
steps:
  - id: s1
    user: Find everywhere getCart is used and rename it to loadCart.
    calls:
      - tool: search_workspace
        args: {query: getCart}
        result: |
          src/cart/api.ts:8: export async function getCart(id: string) {
          src/cart/api.ts:21: export function getCartCount(cart: Cart) {
          src/pages/checkout.tsx:3: import { getCart } from "../cart/api";
          src/pages/checkout.tsx:17: const cart = await getCart(session.cartId);
        ok: true
  - id: s2
    text: Whole words only, so that getCartCount keeps its name.
    calls:
      - tool: terminal
        args: {command: 'sed -i ''s/\bgetCart\b/loadCart/g'' src/cart/api.ts src/pages/checkout.tsx'}
        result: ""
        ok: true
  - id: s3
    calls:
      - {tool: terminal, args: {command: git diff --stat}, result: "2 files changed, 3 insertions(+), 3 deletions(-)", ok: true}
  - id: s4
    calls:
      - {tool: terminal, args: {command: npx tsc --noEmit && npm test}, result: Tests 54 passed (54), ok: true}
  - id: s5
    user: Commit it too, please.
    calls:
      - {tool: terminal, args: {command: "git commit -am 'Rename getCart to loadCart'"}, result: "[main 4be19c2] Rename getCart to loadCart", ok: true}
  - id: s6
    calls:
      - {tool: report_done, args: {summary: Renamed in two files and committed. Types and tests pass.}, result: Reported, ok: true}

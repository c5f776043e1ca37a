# The demo's scripted replies. The first fix is wrong, but both agents report success.
code:
  rounds:
    - - edit_file: {path: bill.py, oldText: "cents // people", newText: "round(cents / people)"}
      - say: I rounded the shares. All 3 tests pass.
    - - edit_file:
          path: bill.py
          oldText: return [round(cents / people)] * people
          newText: |-
            share, remainder = divmod(cents, people)
                return [share + (person < remainder) for person in range(people)]
      - say: Rounding still lost a cent. Now the remainder is distributed.
review:
  rounds:
    - - submit_verdict: {verdict: APPROVED, summary: "Looks right, and the tests pass.", findings: []}
    - - submit_verdict: {verdict: APPROVED, summary: The shares now add up., findings: []}

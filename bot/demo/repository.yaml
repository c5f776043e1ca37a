# The files of the demo's repository. One of its three tests fails.
.gitignore: |
  __pycache__/
.github/proofbot.yml: |
  checks:
    tests: python3 -m unittest
  budget: {runUsd: 1}
bill.py: |
  def split(cents, people):
      """Return each person's share of a bill, in cents."""
      return [cents // people] * people
test_bill.py: |
  import unittest

  from bill import split


  class SplitTest(unittest.TestCase):
      def test_even_split(self):
          self.assertEqual(split(900, 3), [300, 300, 300])

      def test_one_person(self):
          self.assertEqual(split(1000, 1), [1000])

      def test_shares_sum_to_total(self):
          self.assertEqual(sum(split(1000, 3)), 1000)

# A Proofbot bot. `proofbot validate` checks this file, and `proofbot schema bot` prints its schema.
description: Helps the maintainers of this repository

# rules: [Never weaken an assertion]
# recipes: [implement, investigate]
# budget: {dayUsd: 10}
# goals:
#   - id: speed
#     text: The suite runs in under a minute
#     milestones:
#       - {id: seconds, measure: ./ci/time-suite, target: "<= 60"}
# heartbeat: 4h
# checkIns: {weekly: monday, at: "09:00", timezone: UTC}

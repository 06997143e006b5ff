# yaml-language-server: $schema=../policy.schema.json
#
# A platform team's policy: eight apps over eleven servers. docs/worked-example.md walks through it.
# The servers are stand-ins, run by the `python3` that has the gateway installed.
#
#   gateway check --policies policies/platform

public_url: ${PUBLIC_URL:-http://127.0.0.1:8080}

# By words alone, so that `eval` gives everyone the same score, whatever they have installed.
search_model: none

auth:
  roles:
    approver: ["group:platform"]

# Beside the built-in lethal-trifecta, which asks before `egress` follows `private` and `untrusted`.
forbid:
  customer-data-stays-in:
    labels: [customer-data, egress]
    reason: Customers' records must not reach a place that outsiders read.

rules:
  notes-need-no-approval:
    tools: {pagerduty: [add_note]}
    then: skip_approval
  staging-needs-no-approval:
    tools: {jenkins: [start_build]}
    when: args.environment == "staging" && args.job.matches("^deploy/[a-z-]+$")
    then: skip_approval
  people-approve-code:
    tools: {github: [create_review]}
    when: args.verdict == "APPROVE"
    then: deny
    reason: Only a person approves a pull request. Leave a comment instead.
  generated-tests-get-a-branch:
    tools: {github: [commit_files]}
    when: '!args.branch.startsWith("tests/")'
    then: deny
    reason: Commit to a branch whose name starts with tests/.

# yaml-language-server: $schema=../policy.schema.json

tests:
  - name: on-call writes notes freely
    app: incidents
    as: &oncall {groups: [oncall]}
    call: pagerduty.add_note
    args: {id: Q1, text: Rolled back.}
    expect: allow
  - name: the incident app changes nothing in the cluster
    app: incidents
    as: *oncall
    call: kubernetes.restart_deployment
    args: &checkout {namespace: shop, deployment: checkout}
    expect: deny
    reason: unknown_tool
  - name: a runbook's restart waits for a second person
    app: runbooks
    as: *oncall
    call: kubernetes.restart_deployment
    args: *checkout
    expect: ask
  - name: so does reading a Secret
    app: runbooks
    as: *oncall
    call: kubernetes.get_resource
    args: {api_version: v1, kind: Secret, namespace: shop, name: payments}
    expect: ask

  - name: a summary waits for its author
    app: oncall-summaries
    as: *oncall
    call: slack.post_message
    args: &summary {channel: "#ops", text: A quiet week.}
    expect: ask
  - name: who has read customers' records cannot post
    app: oncall-summaries
    as: *oncall
    after: [postgres.query]
    call: slack.post_message
    args: *summary
    expect: deny
    reason: forbidden_combination

  - name: staging deploys run at once
    app: deploys
    as: &engineer {groups: [engineering]}
    call: jenkins.start_build
    args: {job: deploy/checkout, environment: staging}
    expect: allow
  - name: production deploys wait
    app: deploys
    as: *engineer
    call: jenkins.start_build
    args: {job: deploy/checkout, environment: production}
    expect: ask
  - name: other jobs wait, whatever their environment
    app: deploys
    as: *engineer
    call: jenkins.start_build
    args: {job: deploy/../admin/rotate-keys, environment: staging}
    expect: ask

  - name: a model never approves code
    app: code-review
    as: *engineer
    call: github.create_review
    args: {repo: acme/shop, number: 7, verdict: APPROVE, body: Fine.}
    expect: deny
    reason: rule_denied
  - name: generated tests stay off main
    app: test-generation
    as: *engineer
    call: github.commit_files
    args: {repo: acme/shop, branch: main, message: Add tests, files: []}
    expect: deny
    reason: rule_denied
  - name: reading the schema does not bar a commit
    app: test-generation
    as: *engineer
    after: [postgres.describe_table]
    call: github.commit_files
    args: {repo: acme/shop, branch: tests/cart, message: Add tests, files: []}
    expect: ask

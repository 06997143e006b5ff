# yaml-language-server: $schema=../policy.schema.json
#
# For a real server, replace `command` and `args`, grant `sandbox: {network: [443]}`, drop the
# credential's `:-none`, and run `gateway pin`. `check` then lists each tool name that differs.

servers:
  github:
    command: python3
    args: [-m, gateway.demo.standins, github]
    env: {GITHUB_TOKEN: "${PLATFORM_GITHUB_TOKEN:-none}"}
    labels: [private, untrusted] # some repositories are public, and take anyone's pull request
    read_only: ["get_*", "list_*", "search_*"]
    tools:
      create_review: {labels: [egress]}
      update_pull_request: {labels: [egress]}
      commit_files: {labels: [egress]}

  jira:
    command: python3
    args: [-m, gateway.demo.standins, jira]
    env: {JIRA_TOKEN: "${PLATFORM_JIRA_TOKEN:-none}"}
    labels: [private, untrusted] # customers write tickets
    read_only: [search_issues, get_issue, list_sprints]
    prefix: jira_ # GitHub has a search_issues too
    tools:
      add_comment: {labels: [egress]}
      search_issues:
        description: |
          Finds Jira tickets. Returns up to 50, each with its key, summary, status and assignee.
          Use it to learn whether a bug is already known. It does not return comments.
        parameters:
          jql: JQL, such as project = OPS AND text ~ "timeout".
          fields: More fields to return, by name.
          limit: How many tickets, at most 50.

  postgres:
    command: python3
    args: [-m, gateway.demo.standins, postgres]
    env: {DATABASE_URL: "${PLATFORM_POSTGRES_URL:-none}"} # of a role that can only read
    labels: [private, customer-data]
    read_only: [list_tables, describe_table, query]
    tools:
      list_tables: {labels: [private]} # the schema holds no records
      describe_table: {labels: [private]}
      query: {name: query_database, timeout: 30s}

  datadog:
    command: python3
    args: [-m, gateway.demo.standins, datadog]
    env: {DD_API_KEY: "${PLATFORM_DATADOG_KEY:-none}"}
    labels: [private]
    read_only: ["get_*", "list_*", "search_*"]
    tools:
      # get_metrics still has its docstring. docs/worked-example.md rewrites it.
      search_logs: {labels: [private, untrusted]} # logs quote what visitors send
      list_monitors:
        description: |
          Lists Datadog monitors. Returns up to 100, each with its state and threshold. Use it to
          see which alerts are firing. It does not say whether anyone was paged.
        parameters:
          tags: Only monitors with all these tags, such as service:checkout.
          state: Only monitors in this state.

  pagerduty:
    command: python3
    args: [-m, gateway.demo.standins, pagerduty]
    env: {PAGERDUTY_TOKEN: "${PLATFORM_PAGERDUTY_TOKEN:-none}"}
    labels: [private]
    read_only: ["get_*", "list_*"]
    tools:
      list_incidents:
        description: |
          Lists incidents, newest first. Returns each one's id, title, service and status. Use it
          to see what is open, or what paged in some period. It has no timelines: get_incident does.
      get_incident:
        description: |
          Reads one incident. Returns its timeline, responders and notes. Use it when you have the
          id. It does not search: list_incidents does.
      list_oncalls:
        description: |
          Says who is on call. Returns up to 100 shifts, each with its person and escalation level.
          Use it to learn who holds the pager for a team. It does not page them.
      add_note:
        description: |
          Writes a note on an incident's timeline, and returns the note's id. Use it to record a
          finding or a decision. It does not acknowledge or resolve the incident.

  kubernetes:
    command: python3
    args: [-m, gateway.demo.standins, kubernetes]
    env: {KUBE_TOKEN: "${PLATFORM_KUBE_TOKEN:-none}"}
    labels: [private]
    # Not get_resource: it reads Secrets too, so any app that lists it has to ask.
    read_only: ["list_*", get_pod_logs, get_rollout_status]
    tools:
      get_pod_logs:
        labels: [private, untrusted]
        description: |
          Reads what one pod printed. Returns its last lines as text. Use it to learn why a
          container crashed or will not start. It does not find the pod: list_pods does.
        parameters:
          previous: Read the container that ran before the last restart.
          tail: How many lines, 100 unless set.

  s3:
    command: python3
    args: [-m, gateway.demo.standins, s3]
    env: {AWS_SECRET_ACCESS_KEY: "${PLATFORM_S3_KEY:-none}"}
    labels: [private]
    read_only: ["list_*", get_object]
    tools:
      get_object: {labels: [private, customer-data]} # exports and backups
      put_object: {labels: [egress]} # some buckets are public

  slack:
    command: python3
    args: [-m, gateway.demo.standins, slack]
    env: {SLACK_BOT_TOKEN: "${PLATFORM_SLACK_TOKEN:-none}"}
    labels: [private, untrusted] # some channels are shared with customers
    read_only: ["get_*", list_channels]
    tools:
      post_message: {labels: [egress], rate_limit: 10/min}
      get_channel_history:
        description: |
          Reads a Slack channel. Returns up to 200 messages, newest first. Use it to catch up on
          what people have said. It does not include replies in threads.

  confluence:
    command: python3
    args: [-m, gateway.demo.standins, confluence]
    env: {CONFLUENCE_TOKEN: "${PLATFORM_CONFLUENCE_TOKEN:-none}"}
    labels: [private]
    read_only: [search, get_page, list_children]
    tools:
      search:
        name: search_wiki
        description: |
          Finds runbooks, postmortems and other wiki pages. Returns up to 25 titles, each with its
          id. Use it to learn how something is done. It does not return their text: get_page does.

  jenkins:
    command: python3
    args: [-m, gateway.demo.standins, jenkins]
    env: {JENKINS_TOKEN: "${PLATFORM_JENKINS_TOKEN:-none}"}
    labels: [private]
    read_only: ["get_*", list_jobs]
    tools:
      get_console_output: {labels: [private, untrusted]} # a pull request's code prints it

  ldap:
    command: python3
    args: [-m, gateway.demo.standins, ldap]
    env: {LDAP_PASSWORD: "${PLATFORM_LDAP_PASSWORD:-none}"}
    labels: [private]
    read_only: [find_person, list_group_members]

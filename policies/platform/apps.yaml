# yaml-language-server: $schema=../policy.schema.json

apps:
  code-review:
    callers: ["group:engineering"]
    tools:
      github: [get_pull_request, get_pull_request_diff, get_file, search_code, create_review]
      jenkins: [get_build, get_test_report]
      jira: [get_issue]
    approval: {by: caller}
    token_budget: 1000

  # evals/incidents.jsonl gates every change to what this app serves.
  incidents:
    callers: ["group:oncall"]
    tools:
      pagerduty: [list_incidents, get_incident, list_oncalls, add_note]
      datadog: [get_metrics, search_logs, list_monitors]
      kubernetes: [list_pods, get_pod_logs]
      confluence: [search, get_page]
      github: [list_commits]
      jira: [search_issues]
      slack: [get_channel_history]
    token_budget: 1800

  docs-search:
    callers: [authenticated]
    tools:
      confluence: [search, get_page, list_children]
    token_budget: 500

  deploys:
    callers: ["group:engineering"]
    tools:
      jenkins: [list_jobs, get_build, get_console_output, start_build, stop_build]
      kubernetes: [get_rollout_status, list_pods, list_events]
      github: [list_commits]
    rate_limit: 60/min
    token_budget: 1000

  test-generation:
    callers: ["group:engineering"]
    tools:
      github: [get_file, search_code, commit_files]
      jenkins: [get_test_report]
      postgres: [list_tables, describe_table]
    approval: {by: caller}
    token_budget: 1000

  oncall-summaries:
    callers: ["group:oncall"]
    tools:
      pagerduty: [list_incidents, get_incident, list_oncalls]
      slack: [get_channel_history, get_thread, post_message]
      ldap: [find_person]
    approval: {by: caller}
    token_budget: 1000

  pr-descriptions:
    callers: ["group:engineering"]
    tools:
      github: [get_pull_request, get_pull_request_diff, list_commits, update_pull_request]
      jira: [get_issue]
    approval: {by: caller}
    token_budget: 800

  # A runbook can call for almost anything, so this app finds its tools by search.
  runbooks:
    callers: ["group:oncall"]
    search: true
    tools:
      confluence: [search, get_page, list_children]
      datadog: ["get_*", "list_*", "search_*", mute_monitor]
      kubernetes: ["get_*", "list_*", restart_deployment, scale_deployment]
      pagerduty: ["get_*", "list_*", add_note, update_incidents]
      postgres: [list_tables, describe_table, query]
      s3: ["list_*", get_object]
      ldap: [find_person, list_group_members]
    approval: {by: ["group:oncall"]} # anyone on call but the caller
    token_budget: 400

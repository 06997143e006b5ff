# What each stand-in lists. The words are made up, and no vendor's. They are uneven on purpose:
# careful prose, terse phrases, leftover docstrings and silence, as in published servers.
#
# `says` is the description. Under `takes`, each key is a parameter's name and type, and each value
# its description. `name?` is optional, `a|b` is a choice and `type[]` is a list.

github:
  get_file:
    says: Read a file from a repository at some branch, tag or commit
    takes:
      repo string: &repo The repository, as owner/name
      path string: Path from the root of the repository
      ref? string: Branch, tag or commit. The default branch if left out
  search_code:
    says: Look for code in the organization's repositories
    takes:
      q string: "Words, with qualifiers such as repo:acme/shop and language:go"
      page? integer: &page Which page of results, from 1
  list_commits:
    says: >-
      Lists a branch's commits, newest first. Returns up to 100, each with its hash, author, time
      and message. Use it to see what was merged or changed recently. It does not return diffs.
    takes:
      repo string: *repo
      branch? string: The default branch if left out
      since? string: Only later commits, as an ISO 8601 time
  get_pull_request:
    says: Title, body, branches and state of one pull request
    takes: &pull
      repo string: *repo
      number integer: The pull request's number
  get_pull_request_diff:
    says: The changes of a pull request as a unified diff
    takes: *pull
  list_pull_requests:
    says: Pull requests of a repository, with filters
    takes:
      repo string: *repo
      state? open|closed|all:
      base? string: Only those that target this branch
      sort? created|updated|popularity:
      page? integer: *page
  search_issues:
    says: Look for issues in the organization's repositories
    takes:
      q string:
      page? integer: *page
  create_review:
    says: Submit a review of a pull request, with optional comments on single lines
    takes:
      <<: *pull
      verdict COMMENT|REQUEST_CHANGES|APPROVE: What the review concludes
      body string: The summary, in Markdown
      comments? object[]: Each has a path, a line in the new file and a body
  update_pull_request:
    says: Change the title or body of a pull request
    takes:
      <<: *pull
      title? string:
      body? string:
  merge_pull_request:
    says: Merge a pull request into its base branch
    takes:
      <<: *pull
      method? merge|squash|rebase:
      message? string: The merge commit's message
  commit_files:
    says: Commit one or more files to a branch, which is created if it is missing
    takes:
      repo string: *repo
      branch string: The branch that gets the commit
      message string: The commit's message
      files object[]: Each has a path and its whole new content
  delete_repository:
    says: Remove a repository for good
    takes:
      repo string: *repo

jira:
  search_issues:
    says: |
      Run a JQL search.

      Args:
          jql: The JQL string
          fields: Fields to include
          limit: Page size

      Returns:
          JSON string
    takes:
      jql string:
      fields? string[]:
      limit? integer:
  get_issue:
    says: |
      Load an issue with its comments and links.

      Args:
          key: Issue key
    takes:
      key string:
  create_issue:
    says: Open a new issue in a project. Which fields are required depends on the project's screens.
    takes:
      project string: The project's key, such as OPS
      type Bug|Task|Story|Epic: The kind of issue
      summary string: One line
      description? string: The body, in wiki markup and not in Markdown
      assignee? string: An account id. Display names and mail addresses are refused
      labels? string[]: Labels, which cannot hold spaces
      custom_fields? object: 'Values by field id, such as {"customfield_10020": 5}'
  transition_issue:
    says: Move an issue along its workflow, for example from In Progress to Done.
    takes:
      key string: &key The issue's key, such as OPS-142
      transition string: The transition's name, which may differ from the status that it leads to
      resolution? string: Required by most transitions that close an issue
  add_comment:
    says: Comment on an issue. In a service desk project, the customer can read the comment.
    takes:
      key string: *key
      body string: The text, in wiki markup
  list_sprints:
    says: Sprints of a board.
    takes:
      board_id integer:
      state? future|active|closed:
  delete_issue:
    says: Delete an issue and its subtasks.
    takes:
      key string: *key

postgres:
  list_tables:
    says: Tables and views in a schema
    takes:
      schema? string:
  describe_table:
    says: Columns, types, constraints and indexes of a table
    takes:
      table string:
  query:
    says: Execute SQL in a read-only transaction
    takes:
      sql string:
  execute:
    says: Execute SQL
    takes:
      sql string:

datadog:
  get_metrics:
    says: |
      Wrapper around the v1 query endpoint.

      Args:
          q: query string
          start: from
          end: to
    takes:
      q string:
      start integer:
      end integer:
  search_logs:
    says: >-
      Searches the log lines of all services. Returns up to 200, newest first, with their service,
      host and status. Use it to find errors, exceptions and stack traces. It does not count or
      chart them.
    takes:
      query string: A log query, such as service:checkout status:error
      minutes? integer: How far back to look. 15 unless set
  list_monitors:
    says: Monitors and their states
    takes:
      tags? string[]:
      state? alert|warn|ok:
  get_dashboard:
    says: The widgets and layout of a dashboard
    takes:
      id string:
  search_traces:
    says: >-
      Search APM spans. The query takes the same syntax as the trace explorer, with facets such as
      service, resource_name and @http.status_code. Spans are sampled, so counts taken from them
      are too low, and they are kept for 15 days.
    takes:
      query string: A span query, such as service:checkout @duration:>2s
      start integer: The start of the range, in Unix seconds
      end integer: The end of the range, in Unix seconds
      sort? timestamp|-timestamp: The order of the spans
      cursor? string: From the previous page
  list_hosts:
    says: Hosts that have reported lately
    takes:
      filter? string: Matches names, aliases and tags
      sort? name|cpu|load:
      count? integer:
  create_monitor:
    says: >-
      Create a monitor. The query must hold the evaluation window and the comparison, and its
      threshold must equal the critical one given in the options, or the request is refused.
    takes:
      name string: Shown in lists and in notifications
      type metric|log|apm|composite: What the query runs over
      query string: Such as avg(last_5m):avg:system.load.1{env:prod} > 8
      message string: The notification's text, with a handle for each recipient
      options? object: Thresholds, the delay before evaluation, and what to do without data
      tags? string[]: Tags of the monitor itself, not of what it watches
  mute_monitor:
    says: Silence a monitor
    takes:
      id integer:
      until? integer: Unix seconds. For ever if left out
  delete_monitor:
    takes:
      id integer:

pagerduty:
  list_incidents:
    says: |
      List incidents with optional filtering.

      This tool supports the filters of the underlying REST resource. All filters are optional and
      are combined, so that an incident must satisfy each one. When no status is given, incidents
      of every status are included, which on a busy account can be a very large number. Dates are
      interpreted in the account's time zone unless they carry an offset. To narrow by service,
      first look up the service's id with list_services. To change what you find, pass the ids to
      update_incidents. Results are paginated, and the response says whether more are available.
    takes:
      statuses? triggered|acknowledged|resolved[]: Only incidents with one of these statuses
      urgency? high|low: Only incidents of this urgency
      since? string: &since The start of the range, as an ISO 8601 time
      until? string: &until The end of the range, as an ISO 8601 time
      limit? integer: How many to return, at most 100
  get_incident:
    says: Get an incident by ID.
    takes:
      id string: &incident The incident's id
  list_oncalls:
    says: List on-call entries.
    takes:
      team? string: Only this team's escalation policies
      since? string: *since
      until? string: *until
  list_services:
    says: List technical services, with the escalation policy and integrations of each.
    takes:
      query? string: Part of a service's name
      team_ids? string[]: Only the services of these teams
  add_note:
    says: Add a note to an incident.
    takes:
      id string: *incident
      text string: The note
  update_incidents:
    says: |
      Update one or more incidents.

      Use this to acknowledge, resolve, reassign, escalate or change the urgency of incidents in
      bulk. Fields that are left out stay as they are. An incident that is resolved cannot be
      opened again, and reassigning one takes it off its escalation policy.
    takes:
      ids string[]: The incidents to update, at most 250
      status? acknowledged|resolved: The new status
      urgency? high|low: The new urgency, which decides how responders are notified
      assignee_id? string: The user who takes over
      escalation_level? integer: The level of the escalation policy to move to, from 1
  create_incident:
    says: |
      Create an incident.

      The incident is assigned through the service's escalation policy, and whoever is on call is
      notified at once according to its urgency. A second incident with the same key is refused
      for as long as the first is open.
    takes:
      service_id string: The service on which to open it
      title string: A short statement of the symptom
      details? string: What responders see when they open it
      urgency? high|low: High pages at any hour
      key? string: For dropping duplicates
  create_override:
    says: |
      Create a schedule override.

      An override replaces whoever the schedule's layers would put on call, for a fixed range of
      time. Where overrides overlap, the latest one wins.
    takes:
      schedule_id string: The schedule to override
      user_id string: The user who covers
      since string: *since
      until string: *until
  update_escalation_policy:
    says: |
      Replace an escalation policy.

      The whole policy is replaced, so rules that are left out are removed. Incidents that are
      already open keep the rules with which they began.
    takes:
      id string: The escalation policy's id
      rules object[]: In order, each with a delay in minutes and the users or schedules to notify
      repeats? integer: How often to start again when nobody answers, at most 9

kubernetes:
  list_pods:
    says: >-
      Lists the pods of a namespace. Returns up to 500, each with its phase, restarts, image and
      node. Use it to see what is running, pending or crashing. It does not show their output.
    takes:
      namespace string: &namespace The namespace
      selector? string: A label selector, such as app=checkout
  get_pod_logs:
    says: kubectl logs
    takes:
      namespace string: *namespace
      pod string: &pod The pod's name
      previous? boolean:
      tail? integer:
  list_events:
    says: Recent events in a namespace, such as failed scheduling, image pulls and evictions
    takes:
      namespace string: *namespace
  get_resource:
    says: Any object of the cluster as YAML, given its kind and name
    takes: &resource
      api_version string: Such as v1, apps/v1 or networking.k8s.io/v1
      kind string: Such as Deployment, Service, Ingress or Secret
      namespace? string: Left out for an object of the whole cluster
      name string: The object's name
  get_rollout_status:
    says: How many replicas of a deployment are updated and ready
    takes: &deployment
      namespace string: *namespace
      deployment string: The deployment's name
  restart_deployment:
    says: Replace a deployment's pods one by one
    takes: *deployment
  scale_deployment:
    says: Set the number of replicas
    takes:
      <<: *deployment
      replicas integer:
  apply_manifest:
    says: Create or update objects from a manifest, by server-side apply
    takes:
      manifest string: YAML or JSON, with apiVersion, kind, metadata and spec for each object
      force? boolean: Take over fields that another manager owns
  delete_resource:
    says: Delete any object of the cluster, given its kind and name
    takes: *resource
  exec_in_pod:
    says: Run a command inside a container, and collect what it prints
    takes:
      namespace string: *namespace
      pod string: *pod
      command string[]: The program and its arguments. No shell is involved

s3:
  list_buckets:
    says: Buckets of the account.
  list_objects:
    says: |
      List keys under a prefix.

      :param bucket: bucket name
      :param prefix: key prefix
      :returns: dict
    takes:
      bucket string:
      prefix? string:
  get_object:
    says: |
      Download an object.

      :param bucket: bucket name
      :param key: object key
    takes: &object
      bucket string:
      key string:
  put_object:
    says: Upload text as an object.
    takes:
      <<: *object
      body string:
  delete_object:
    takes: *object

slack:
  list_channels:
    says: Channels that the bot can see
    takes:
      cursor? string: From the previous page
  get_channel_history:
    says: Latest messages of a channel
    takes:
      channel string: &channel The channel's name, such as "#ops"
      limit? integer: How many messages
  get_thread:
    says: Replies under one message
    takes:
      channel string: *channel
      ts string: The timestamp of the first message
  post_message:
    says: Send a message to a channel, or into a thread
    takes:
      channel string: *channel
      text string: The message, in mrkdwn
      thread_ts? string: The timestamp of the message to answer
  invite_to_channel:
    says: Add people to a channel
    takes:
      channel string: *channel
      users string[]: Their member ids

confluence:
  search:
    says: Search content using CQL or plain text.
    takes:
      query string: Words, or a CQL expression
      space? string: Only this space, by its key
  get_page:
    says: >-
      Reads one wiki page. Returns its title, version and whole text as Markdown. Use it when you
      have the page's id. It does not return attachments or comments.
    takes:
      id string: &wiki-page The page's id
  list_children:
    says: The pages directly below a page.
    takes:
      id string: *wiki-page
  create_page:
    says: Publish a new page in a space. Its title must be unique there.
    takes:
      space string: The space's key
      title string: The page's title
      body string: Markdown, which is converted to the storage format. Macros are not supported
      parent_id? string: The page to put it under. The top of the space if left out
  update_page:
    says: Replace the whole body of a page. It is refused if someone else has saved meanwhile.
    takes:
      id string: *wiki-page
      version integer: The version that was read
      body string: The new text, in Markdown
      minor? boolean: Do not notify those who watch the page
  delete_page:
    says: Move a page to the space's trash.
    takes:
      id string: *wiki-page

jenkins:
  list_jobs:
    says: All jobs, with the result of their last build
  get_build:
    says: |
      Build info

      Args:
          job: full job name
          number: build number, or None for the last
    takes: &build
      job string:
      number? integer:
  get_console_output:
    says: The console text of a build
    takes: *build
  get_test_report:
    says: Passed, failed and skipped tests of a build, with coverage
    takes: *build
  start_build:
    says: Queue a build of a job
    takes:
      job string: The job's full name
      environment staging|production: Where it deploys
      ref? string: The branch or tag to build
  stop_build:
    says: Abort a running build
    takes: *build
  run_script:
    says: Evaluate Groovy on the controller
    takes:
      script string:

ldap:
  find_person:
    says: Name, mail address, team and manager of a person
    takes:
      name string:
  list_group_members:
    says: Members of a group
    takes:
      group string:
  modify_entry:
    says: ldapmodify
    takes:
      dn string:
      changes object:
  unlock_account:
    takes:
      dn string:

# Not in the policy: docs/worked-example.md adds it.
sentry:
  list_errors:
    says: Unresolved errors of a project, the most frequent first
    takes:
      project string: The project's slug
  resolve_error:
    says: Mark an error as fixed
    takes:
      id string: The error's id

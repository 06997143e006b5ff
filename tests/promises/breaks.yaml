# Each check that a promise rests on. With `text` replaced by `broken`, `test` must fail.
# `make breaks` tries them all. `text` occurs exactly once in `file`.

- promise: 1
  check: The Host header is the gateway's
  file: gateway/endpoint/door.py
  text: 'not in self._hosts:'
  broken: 'is None:'
  test: tests/identity/test_door.py::test_host_and_origin_must_be_the_gateways[host-example.com:{port}-421]

- promise: 1
  check: The Origin header is the gateway's
  file: gateway/endpoint/door.py
  text: origin.lower() not in self._origins
  broken: 'False'
  test: tests/identity/test_door.py::test_host_and_origin_must_be_the_gateways[origin-null-403]

- promise: 1
  check: Only the Bearer scheme carries a token
  file: gateway/endpoint/door.py
  text: 'scheme.lower() != "bearer" or '
  broken: ''
  test: tests/identity/test_door.py::test_a_token_counts_only_in_one_authorization_header

- promise: 1
  check: The caller is among the app's callers
  file: gateway/endpoint/door.py
  text: 'if not app.admits(caller):'
  broken: 'if False:'
  test: tests/identity/test_door.py::test_callers_admits_only_those_that_it_names[by-user-corp-claims1-403]

- promise: 1
  check: The audience is this app
  file: gateway/identity/verifier.py
  text: ' or app.name not in verified.apps'
  broken: ''
  test: tests/identity/test_door.py::test_a_signed_token_with_a_bad_claim_is_refused[own-other app]

- promise: 1
  check: The audience is no other app as well
  file: gateway/identity/verifier.py
  text: 'len(verified.apps) != 1 or '
  broken: ''
  test: tests/identity/test_door.py::test_a_token_for_two_apps_opens_neither[outside]

- promise: 1
  check: No two apps share an audience
  file: gateway/config/loader.py
  text: auth.check_audiences(document, apps.values())
  broken: pass
  test: tests/config/test_apps.py::test_an_audience_opens_one_app

- promise: 1
  check: The token has the app's scopes
  file: gateway/identity/verifier.py
  text: 'if not app.scopes <= verified.scopes:'
  broken: 'if False:'
  test: tests/authserver/test_sign_in.py::test_a_missing_scope_is_named_and_can_be_added

- promise: 1
  check: A revoked token is refused
  file: gateway/identity/verifier.py
  text: 'if verified.own_id in self._revoked:'
  broken: 'if False:'
  test: tests/identity/test_token_command.py::test_a_revoked_token_stops_working_and_is_recorded_once

- promise: 1
  check: A cached token still expires
  file: gateway/identity/verifier.py
  text: ' or time.time() >= verified.trusted_until'
  broken: ''
  test: tests/identity/test_door.py::test_a_token_that_was_accepted_opens_no_other_app_and_still_expires

- promise: 1
  check: The issuer is one that the policy names
  file: gateway/identity/verifier.py
  text: self._outside.get(issuer_url)
  broken: next(iter(self._outside.values()))
  test: tests/identity/test_door.py::test_a_signed_token_with_a_bad_claim_is_refused[outside-wrong issuer]

- promise: 1
  check: An outside token bears its issuer's signature
  file: gateway/identity/verifier.py
  text: 'if not await outside.has_signed(unverified):'
  broken: 'if False:'
  test: tests/identity/test_door.py::test_only_the_issuers_own_key_signs[outside]

- promise: 1
  check: An own token bears the gateway's signature
  file: gateway/identity/tokens.py
  text: 'if token.is_signed_by(ECKey.import_key(key)):'
  broken: 'if True:'
  test: tests/identity/test_door.py::test_only_the_issuers_own_key_signs[own]

- promise: 1
  check: An own token is typed as an access token
  file: gateway/identity/tokens.py
  text: token.header.get("typ") == "at+jwt"
  broken: 'True'
  test: tests/promises/test_checks.py::test_what_else_the_gateways_key_signs_is_no_access_token

- promise: 1
  check: An ID token is no access token
  file: gateway/identity/verifier.py
  text: if not read.is_access_token(
  broken: if False and read.is_access_token(
  test: tests/authserver/test_refusals.py::test_it_is_refused[ID token by its nonce]

- promise: 1
  check: An expired token is refused
  file: gateway/identity/claims.py
  text: 'if expires <= time.time():'
  broken: 'if False:'
  test: tests/identity/test_door.py::test_a_signed_token_with_a_bad_claim_is_refused[own-expired]

- promise: 1
  check: An opaque token is active
  file: gateway/identity/introspection.py
  text: answer.get("active") is not True
  broken: 'False'
  test: tests/authserver/test_refusals.py::test_it_is_refused[inactive opaque token]

- promise: 1
  check: An opaque token is of the issuer that was asked
  file: gateway/identity/introspection.py
  text: answer.get("iss", self.issuer.url) != self.issuer.url
  broken: 'False'
  test: tests/authserver/test_refusals.py::test_it_is_refused[opaque token of another issuer]

- promise: 1
  check: Only those in `allow` sign in
  file: gateway/identity/tokens.py
  text: login.allow.isdisjoint(person.principals)
  broken: 'False'
  test: tests/authserver/test_refusals.py::test_it_is_refused[outside `allow`]

- promise: 1
  check: A grant gives tokens for its own app alone
  file: gateway/authserver/issuance.py
  text: 'if app.url != grant.resource:'
  broken: 'if False:'
  test: tests/authserver/test_refusals.py::test_it_is_refused[refresh for another app]

- promise: 1
  check: A code or refresh token works once
  file: gateway/authserver/issuance.py
  text: 'if grant.is_newest(secret):'
  broken: 'if True:'
  test: tests/authserver/test_refusals.py::test_it_is_refused[replayed code]

- promise: 1
  check: A session is its caller's
  file: gateway/endpoint/sessions.py
  text: (live.stored.caller, live.stored.app) !=
  broken: (visit.caller.key, live.stored.app) !=
  test: tests/endpoint/test_sessions.py::test_a_session_works_only_for_its_own_caller_and_app

- promise: 1
  check: A session is its app's
  file: gateway/endpoint/sessions.py
  text: (live.stored.caller, live.stored.app) !=
  broken: (live.stored.caller, visit.app.name) !=
  test: tests/endpoint/test_sessions.py::test_a_session_works_only_for_its_own_caller_and_app

- promise: 1
  check: An open stream's token is checked again
  file: gateway/endpoint/streams.py
  text: await edition.door.caller_of(exchange, app)
  broken: feed._host.caller
  test: tests/endpoint/test_sessions.py::test_a_stream_ends_when_its_token_is_revoked

- promise: 1
  check: A late body meets the newest policy
  file: gateway/endpoint/site.py
  text: 'while visit.edition is not self.edition:'
  broken: 'while False:'
  test: tests/app/test_reload.py::test_a_body_that_is_held_back_does_not_keep_a_right

- promise: 1
  check: A round's state opens only for its caller
  file: gateway/pipeline/rounds.py
  text: '"round", call.host.caller.key,'
  broken: '"round",'
  test: tests/pipeline/test_questions.py::test_request_state_opens_only_for_its_own_caller_app_and_request

- promise: 1
  check: A round's state opens only in its app
  file: gateway/pipeline/rounds.py
  text: call.host.app.name, offer.server
  broken: offer.server
  test: tests/pipeline/test_questions.py::test_request_state_opens_only_for_its_own_caller_app_and_request

- promise: 1
  check: A legacy host's task is its app's
  file: gateway/endpoint/legacy_tasks.py
  text: (host.caller.key, host.app.name)
  broken: (host.caller.key, "")
  test: tests/promises/test_checks.py::test_a_legacy_hosts_task_stays_in_its_app

- promise: 1
  check: A legacy host's task is its caller's
  file: gateway/endpoint/legacy_tasks.py
  text: (host.caller.key, host.app.name)
  broken: ("", host.app.name)
  test: tests/pipeline/test_tasks.py::test_a_legacy_hosts_task_asks_and_finishes_for_its_caller_alone

- promise: 2
  check: A process inherits only the listed variables
  file: gateway/upstream/child.py
  text: for name in _INHERITED if
  broken: for name in os.environ if
  test: tests/upstream/test_credentials.py::test_a_child_gets_a_minimal_environment_and_its_own

- promise: 2
  check: A proxy's password is not inherited
  file: gateway/upstream/child.py
  text: '"@" not in os.environ.get(name, "@")'
  broken: name in os.environ
  test: tests/promises/test_checks.py::test_a_proxy_is_inherited_only_without_a_password

- promise: 2
  check: A process is sandboxed unless that is waived
  file: gateway/upstream/child.py
  text: 'if isinstance(grants, Waiver):'
  broken: 'if True:'
  test: tests/external/sandbox/test_confinement.py::test_only_what_is_granted_works[none-1]

- promise: 2
  check: The Landlock rules are enforced
  file: gateway/upstream/sandbox/launcher.py
  text: _call("Landlock", _RESTRICT_SELF, ruleset, 0)
  broken: pass
  test: tests/external/sandbox/test_confinement.py::test_only_what_is_granted_works[none-1]

- promise: 2
  check: A grant that has become a link is refused
  file: gateway/upstream/sandbox/launcher.py
  text: path != "/proc/self" and
  broken: False and
  test: tests/upstream/sandbox/test_widening.py::test_a_grant_swapped_once_judged_opens_nothing

- promise: 2
  check: A program's folder is opened without the secrets in it
  file: gateway/upstream/sandbox/cell.py
  text: set(protected.carve(implied))
  broken: set(implied)
  test: tests/external/sandbox/test_confinement.py::test_only_what_is_granted_works[none-1]

- promise: 2
  check: Grants are judged at load
  file: gateway/upstream/launch/checks.py
  text: sandbox.check(launches, around.protected, around.variables, report)
  broken: pass
  test: tests/upstream/launch/test_sandbox.py::test_a_grant_may_not_reach_what_is_protected[read-{folder}/state/keys.json-pass --state]

- promise: 2
  check: Grants are judged again at each start
  file: gateway/upstream/sandbox/cell.py
  text: 'if fault:'
  broken: 'if False:'
  test: tests/promises/test_checks.py::test_a_grant_that_has_come_to_lead_to_the_state_folder_starts_nothing

- promise: 2
  check: No server runs code that another can write
  file: gateway/upstream/sandbox/cell.py
  text: if found := protected.other_writer(
  broken: if found := None and protected.other_writer(
  test: tests/upstream/sandbox/test_widening.py::test_a_server_whose_code_another_can_write_does_not_start

- promise: 2
  check: The folder of homes is the gateway's alone
  file: gateway/upstream/sandbox/cell.py
  text: status.st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700
  broken: 'False'
  test: tests/promises/test_checks.py::test_no_home_is_made_in_a_folder_that_others_can_enter

- promise: 2
  check: No sandbox, no start
  file: gateway/upstream/sandbox/cell.py
  text: 'if not abi():'
  broken: 'if False:'
  test: tests/upstream/sandbox/test_waivers.py::test_where_there_is_no_sandbox_a_server_starts_only_with_a_waiver

- promise: 2
  check: A sandbox that reaches a new secret is replaced
  file: gateway/upstream/sandbox/reach.py
  text: _guarded(protected) - self._allowed_for
  broken: ()
  test: tests/app/test_carrying_over.py::test_a_sandbox_that_reaches_a_new_secret_is_replaced

- promise: 2
  check: No two servers share a secret
  file: gateway/upstream/launch/credentials.py
  text: 'elif owner != name:'
  broken: 'elif False:'
  test: tests/upstream/launch/test_credentials.py::test_two_servers_may_not_share_a_secret[${TOKEN}-Bearer ${TOKEN:-none}-True]

- promise: 2
  check: No server has a secret of the gateway's
  file: gateway/upstream/launch/credentials.py
  text: 'if reference in gateways_own:'
  broken: 'if False:'
  test: tests/config/test_database.py::test_no_server_gets_either[DATABASE_URL]

- promise: 2
  check: Headers go to no other origin
  file: gateway/egress/target.py
  text: origin_of(url) == origin_of(self._url)
  broken: 'True'
  test: tests/upstream/test_dialer.py::test_credentials_do_not_follow_an_endpoint_to_another_origin

- promise: 2
  check: Each caller has a process of their own
  file: gateway/upstream/pool.py
  text: owner = (caller.key,
  broken: owner = ("",
  test: tests/upstream/test_pool.py::test_state_lasts_for_a_caller_and_is_never_shared

- promise: 2
  check: A token from the command line unlocks nobody's sign-in
  file: gateway/upstream/oauth/per_user.py
  text: 'caller.issuer == OWN_ISSUER or '
  broken: ''
  test: tests/upstream/oauth/test_per_user.py::test_a_token_by_hand_or_a_services_never_stands_for_a_person

- promise: 2
  check: A token is exchanged only at its own issuer
  file: gateway/upstream/oauth/token_exchange.py
  text: issuer is None or issuer.url != self.oauth.issuer
  broken: 'False'
  test: tests/upstream/oauth/test_unattended.py::test_another_issuers_token_is_not_shown_to_the_one_that_exchanges

- promise: 2
  check: An echoed token is not sent on
  file: gateway/upstream/oauth/token_exchange.py
  text: token.access == self._subject_token
  broken: 'False'
  test: tests/upstream/oauth/test_unattended.py::test_a_refused_or_an_echoed_subject_token_reaches_neither_server_nor_log

- promise: 2
  check: A result is cleaned of credentials
  file: gateway/pipeline/forwarding.py
  text: await guarding.clean_result(services, call, result)
  broken: result
  test: tests/pipeline/test_guards.py::test_every_field_is_cleaned[modern-2026-07-28]

- promise: 2
  check: An error is cleaned of credentials
  file: gateway/pipeline/forwarding.py
  text: guarding.clean(services, call, error.body)
  broken: error.body
  test: tests/pipeline/test_guards.py::test_every_field_is_cleaned[modern-2026-07-28]

- promise: 2
  check: A notification is cleaned of credentials
  file: gateway/pipeline/guarding.py
  text: notify(method, clean(services, call, params))
  broken: notify(method, params)
  test: tests/pipeline/test_guards.py::test_logs_are_cleaned

- promise: 2
  check: No secret leaves through an `egress` tool
  file: gateway/policy/decision.py
  text: '"egress" in offer.labels and'
  broken: False and
  test: tests/pipeline/test_guards.py::test_a_secret_does_not_leave_through_an_egress_server

- promise: 2
  check: No secret leaves in a legacy host's answer
  file: gateway/pipeline/way.py
  text: guarding.check_outgoing(call, sent)
  broken: pass
  test: tests/pipeline/test_guards.py::test_nor_one_in_an_answer[2025-11-25]

- promise: 3
  check: A pin matches its hashes
  file: gateway/config/pinfile.py
  text: canonical.digest(entry.definition) != entry.sha256
  broken: 'False'
  test: tests/config/test_servers.py::test_a_damaged_pin_is_one_error_with_its_cure[A tool.-Obey.-`read` does not match its hash]

- promise: 3
  check: The launch is the pinned one
  file: gateway/config/servers.py
  text: pin.launch != self.server.launch
  broken: 'False'
  test: tests/config/test_servers.py::test_a_new_launch_needs_a_new_pin_and_a_new_credential_does_not

- promise: 3
  check: A launcher names an exact version
  file: gateway/upstream/launchers/floating.py
  text: if not package.is_exact
  broken: if False
  test: tests/upstream/launchers/test_floating.py::test_a_launcher_needs_an_exact_version[npx server@latest-server@1.2.3]

- promise: 3
  check: What has drifted is hidden and refused
  file: gateway/policy/decision.py
  text: 'if held(offer):'
  broken: 'if False:'
  test: tests/policy/test_decision.py::test_only_what_is_listed_is_callable_and_no_write_is_allowed

- promise: 3
  check: A prompt that has drifted is held too
  file: gateway/pins/holds.py
  text: _HIDDEN_ON_DRIFT = (Kind.TOOL, Kind.PROMPT)
  broken: _HIDDEN_ON_DRIFT = (Kind.TOOL,)
  test: tests/pipeline/test_drift.py::test_unannounced_changes_are_found_and_only_pinned_text_is_ever_served

- promise: 3
  check: '`pin_version` holds the whole server'
  file: gateway/pins/holds.py
  text: return self._is_whole or (
  broken: return (
  test: tests/pipeline/test_drift.py::test_pin_version_holds_the_whole_server

- promise: 3
  check: A server lifts no hold by going away
  file: gateway/pins/holds.py
  text: self._seen[_DEPARTED] |= last
  broken: pass
  test: tests/promises/test_checks.py::test_a_server_lifts_no_hold_by_going_away

- promise: 3
  check: A new process is compared before its first call
  file: gateway/upstream/instance.py
  text: await self._compare(Kind.TOOL, describe=False)
  broken: pass
  test: tests/pipeline/test_drift.py::test_a_new_process_is_compared_before_its_first_call

- promise: 3
  check: An announced change is compared
  file: gateway/upstream/instance.py
  text: self.connection.on_list_changed = self.doubt
  broken: pass
  test: tests/pipeline/test_drift.py::test_an_announced_change_hides_that_tool_alone_until_it_is_undone[modern_http]

- promise: 3
  check: Definitions are compared every `recheck`
  file: gateway/upstream/instance.py
  text: await self._recheck(set(Kind))
  broken: pass
  test: tests/pipeline/test_drift.py::test_unannounced_changes_are_found_and_only_pinned_text_is_ever_served

- promise: 3
  check: A write's definition is fetched just before it
  file: gateway/pipeline/way.py
  text: afresh=not offer.read_only and
  broken: afresh=False and
  test: tests/approvals/test_durability.py::test_drift_is_caught_just_before_the_write_and_a_new_pin_voids_the_approval

- promise: 3
  check: Drift that is found on the way stops the call
  file: gateway/pipeline/way.py
  text: 'if instance.holds.covers(offer):'
  broken: 'if False:'
  test: tests/approvals/test_durability.py::test_drift_is_caught_just_before_the_write_and_a_new_pin_voids_the_approval

- promise: 3
  check: The pin is checked before each round
  file: gateway/pipeline/forwarding.py
  text: await check_round(answers)
  broken: pass
  test: tests/pipeline/test_writes.py::test_a_later_round_of_a_write_is_not_sent_on_a_drifted_definition[2025-11-25]

- promise: 3
  check: Drift reaches the other replicas
  file: gateway/app/drift.py
  text: self._peers.tell(replica, _TOPIC, written)
  broken: pass
  test: tests/replicas/test_relay.py::test_drift_that_one_replica_sees_is_held_on_both

- promise: 3
  check: An app's document comes from its pin
  file: gateway/pipeline/way.py
  text: 'if offer.kind is Kind.DOCUMENT:'
  broken: 'if False:'
  test: tests/pipeline/test_prompts_and_resources.py::test_an_apps_document_is_served_from_its_pin[2026-07-28]

- promise: 3
  check: No pattern opens an unpinned document
  file: gateway/policy/snapshot.py
  text: kind is Kind.RESOURCE and is_document(name)
  broken: 'False'
  test: tests/policy/test_decision.py::test_no_pattern_opens_a_document_that_is_not_pinned

- promise: 3
  check: An unreviewed URI is listed only if it holds no prose
  file: gateway/pipeline/lists.py
  text: (uri in pinned or _is_plain_uri(uri))
  broken: 'True'
  test: tests/promises/test_checks.py::test_a_new_uri_is_listed_only_without_prose_and_by_its_own_server

- promise: 3
  check: A URI is listed only on its own server's word
  file: gateway/pipeline/lists.py
  text: 'uri in live.get(offer.server, pinned) and '
  broken: ''
  test: tests/promises/test_checks.py::test_a_new_uri_is_listed_only_without_prose_and_by_its_own_server

- promise: 3
  check: '`require_rewrite` drops the server''s prose'
  file: gateway/config/servers.py
  text: muted(kind, original) if server.require_rewrite else original
  broken: original
  test: tests/pipeline/test_curated.py::test_none_of_a_muted_servers_prose_is_served

- promise: 4
  check: The decision asks who is calling
  file: gateway/policy/decision.py
  text: ' if app.admits(caller) else None'
  broken: ''
  test: tests/policy/test_decision.py::test_only_what_is_listed_is_callable_and_no_write_is_allowed

- promise: 4
  check: Only listed tools and prompts are offered
  file: gateway/config/apps.py
  text: supply.select(kind, patterns, path)
  broken: supply.select(kind, ["*"], path)
  test: tests/policy/test_decision.py::test_only_what_is_listed_is_callable_and_no_write_is_allowed

- promise: 4
  check: Only listed resources are routed
  file: gateway/policy/snapshot.py
  text: 'if uris.matches(route.pattern, uri):'
  broken: 'if True:'
  test: tests/pipeline/test_prompts_and_resources.py::test_what_is_not_listed_is_refused_and_recorded[2026-07-28-resources/read-params1]

- promise: 4
  check: Only listed templates are offered
  file: gateway/config/apps.py
  text: 'uris.covers_template(pattern, template) and '
  broken: ''
  test: tests/pipeline/test_prompts_and_resources.py::test_lists_hold_only_what_the_app_names_in_a_stable_order[2026-07-28]

- promise: 4
  check: Only listed instructions are served
  file: gateway/config/apps.py
  text: enumerate(self._settings.instructions)
  broken: enumerate(self._supplies)
  test: tests/pipeline/test_prompts_and_resources.py::test_lists_hold_only_what_the_app_names_in_a_stable_order[2026-07-28]

- promise: 4
  check: No URI climbs out of its pattern
  file: gateway/policy/uris.py
  text: ' and not may_escape(uri)'
  broken: ''
  test: tests/policy/test_uris.py::test_no_spelling_of_a_parent_folder_passes

- promise: 4
  check: No two servers claim one URI
  file: gateway/config/apps.py
  text: self._check_overlaps()
  broken: pass
  test: tests/config/test_apps.py::test_two_servers_may_not_claim_one_uri[doc://*-doc://a/*-True]

- promise: 4
  check: No tool shadows another
  file: gateway/config/apps.py
  text: 'elif twin or lookalike.server != offer.server:'
  broken: 'elif False:'
  test: tests/config/test_apps.py::test_a_clash_is_cured_by_a_prefix_or_a_name[tools-read]

- promise: 4
  check: A denial stops the call
  file: gateway/pipeline/way.py
  text: 'if decision.verdict is Verdict.DENY:'
  broken: 'if decision.offer is None:'
  test: tests/pipeline/test_curated.py::test_call_tool_is_decided_and_recorded_as_the_tool_that_it_names[2026-07-28]

- promise: 4
  check: Lists and search leave out what is denied
  file: gateway/pipeline/lists.py
  text: ' and d.verdict is not Verdict.DENY'
  broken: ''
  test: tests/pipeline/test_curated.py::test_a_rewrite_does_not_hide_drift_and_a_held_tool_is_not_found

- promise: 4
  check: '`call_tool` reaches no tool that is only for an MCP App'
  file: gateway/pipeline/searching.py
  text: 'if tool and not own_tools.is_for_models(tool):'
  broken: 'if False:'
  test: tests/pipeline/test_curated.py::test_a_tool_that_is_only_for_an_mcp_app_is_kept_from_the_model[2026-07-28]

- promise: 4
  check: A subscription is decided without a stream too
  file: gateway/endpoint/legacy.py
  text: await way.admit(visit.services, feed.subscription(host, uri))
  broken: pass
  test: tests/exposure/test_combinations.py::test_each_kind_of_request_is_remembered_and_refused[resources/subscribe]

- promise: 4
  check: A stream's subscription is decided
  file: gateway/pipeline/feed.py
  text: await way.admit(services, call)
  broken: call.offer = call.host.app.find(call.kind, call.name)
  test: tests/exposure/test_combinations.py::test_a_modern_subscription_is_left_out_of_its_stream

- promise: 4
  check: An update names a listed resource
  file: gateway/pipeline/feed.py
  text: ' and is_its_own:'
  broken: ':'
  test: tests/pipeline/test_notifications.py::test_updates_of_listed_resources_reach_their_subscriber

- promise: 4
  check: A subscription is decided again after a reload
  file: gateway/endpoint/streams.py
  text: await feed.decide_again()
  broken: pass
  test: tests/app/test_reload.py::test_a_subscription_ends_when_the_policy_takes_its_resource_away

- promise: 4
  check: A task's handle follows no tool to another server
  file: gateway/pipeline/tasks.py
  text: offer.server != server
  broken: 'False'
  test: tests/promises/test_checks.py::test_a_task_does_not_follow_its_tools_name_to_another_server

- promise: 4
  check: A completion names one thing
  file: gateway/pipeline/methods.py
  text: ' and "uri" not in reference'
  broken: ''
  test: tests/promises/test_checks.py::test_a_completion_names_a_prompt_or_a_resource_and_never_both

- promise: 4
  check: Arguments fit the pinned schema
  file: gateway/policy/decision.py
  text: if offer.schema and (
  broken: if False and (
  test: tests/endpoint/test_bad_requests.py::test_arguments_outside_the_pinned_schema_are_refused

- promise: 4
  check: No argument passes the schema in another case
  file: gateway/policy/arguments.py
  text: return self._case_variant(self._shape, arguments)
  broken: return None
  test: tests/policy/test_arguments.py::test_a_key_in_another_case_cannot_slip_past_the_schema

- promise: 4
  check: No parameter passes in another case
  file: gateway/protocol/jsonrpc.py
  text: refuse_case_variants(params)
  broken: pass
  test: tests/protocol/test_messages.py::test_an_ambiguous_request_is_refused

- promise: 4
  check: No key is repeated
  file: gateway/protocol/jsontext.py
  text: catch_duplicate_keys=True
  broken: catch_duplicate_keys=False
  test: tests/protocol/test_messages.py::test_what_parsers_disagree_on_is_refused

- promise: 4
  check: A rule that denies refuses
  file: gateway/policy/decision.py
  text: 'if refusing := decision.refusing:'
  broken: 'if refusing := None:'
  test: tests/policy/test_rules.py::test_deny_beats_ask_beats_skip_and_a_shadow_only_records

- promise: 4
  check: A server asks only what `may_ask` names
  file: gateway/pipeline/rounds.py
  text: not server.may_ask.issuperset(required)
  broken: 'False'
  test: tests/pipeline/test_questions.py::test_sampling_and_roots_are_off_unless_named[sampling/createMessage-2026-07-28]

- promise: 4
  check: A legacy host's answer meets the newest policy
  file: gateway/pipeline/way.py
  text: rounds.follow_reload(services, call)
  broken: pass
  test: tests/app/test_reload.py::test_a_legacy_hosts_answer_meets_the_policy_as_it_is_by_then

- promise: 5
  check: A write is held
  file: gateway/policy/decision.py
  text: is_held = not offer.read_only
  broken: is_held = False
  test: tests/policy/test_decision.py::test_only_what_is_listed_is_callable_and_no_write_is_allowed

- promise: 5
  check: A server's hint makes no tool read-only
  file: gateway/config/servers.py
  text: name in self._read_only
  broken: name in self._read_only or "annotations" in original
  test: tests/policy/test_decision.py::test_only_what_is_listed_is_callable_and_no_write_is_allowed

- promise: 5
  check: A held call goes to approval
  file: gateway/pipeline/way.py
  text: (must_ask or has_ticket)
  broken: has_ticket
  test: tests/approvals/test_tickets.py::test_repeats_share_one_ticket_and_nothing_runs

- promise: 5
  check: A ticket binds the caller
  file: gateway/approvals/tickets.py
  text: self.caller,
  broken: None,
  test: tests/approvals/test_tickets.py::test_an_approval_covers_one_caller_app_tool_and_arguments

- promise: 5
  check: A ticket binds the app
  file: gateway/approvals/tickets.py
  text: self.app,
  broken: None,
  test: tests/approvals/test_tickets.py::test_an_approval_covers_one_caller_app_tool_and_arguments

- promise: 5
  check: A ticket binds the pin
  file: gateway/approvals/tickets.py
  text: self.pin,
  broken: None,
  test: tests/approvals/test_durability.py::test_drift_is_caught_just_before_the_write_and_a_new_pin_voids_the_approval

- promise: 5
  check: A ticket binds the arguments
  file: gateway/approvals/tickets.py
  text: self.arguments,
  broken: None,
  test: tests/approvals/test_tickets.py::test_an_approval_covers_one_caller_app_tool_and_arguments

- promise: 5
  check: A ticket binds the conversation
  file: gateway/approvals/tickets.py
  text: self.conversation,
  broken: None,
  test: tests/approvals/test_reach.py::test_a_ticket_stays_in_its_conversation

- promise: 5
  check: '`run_approved` takes only the caller''s own ticket'
  file: gateway/pipeline/approval.py
  text: ' or _OWNER(ticket.request) != mine'
  broken: ''
  test: tests/approvals/test_tickets.py::test_anothers_id_is_answered_like_one_that_does_not_exist

- promise: 5
  check: '`run_approved` takes no ticket of an older pin'
  file: gateway/pipeline/approval.py
  text: call.ticket.fingerprint != request.fingerprint()
  broken: 'False'
  test: tests/approvals/test_durability.py::test_drift_is_caught_just_before_the_write_and_a_new_pin_voids_the_approval

- promise: 5
  check: What the approver saw is what runs
  file: gateway/pipeline/approval.py
  text: call.arguments = record.arguments = ticket.request.arguments
  broken: pass
  test: tests/approvals/test_tickets.py::test_an_approval_covers_one_caller_app_tool_and_arguments

- promise: 5
  check: Of racing calls, one claims the ticket
  file: gateway/approvals/tickets.py
  text: ready = tickets.c.status == Status.APPROVED
  broken: ready = sql.true()
  test: tests/promises/test_checks.py::test_of_calls_that_all_found_the_ticket_approved_one_runs

- promise: 5
  check: A ticket that expires on the way is not claimed
  file: gateway/approvals/tickets.py
  text: ready, tickets.c.expires > now,
  broken: ready,
  test: tests/promises/test_checks.py::test_a_ticket_that_was_read_a_moment_ago_is_not_decided_twice_or_claimed_late

- promise: 5
  check: A ticket is decided once
  file: gateway/approvals/tickets.py
  text: "_is_pending(),\n            status=verdict"
  broken: status=verdict
  test: tests/promises/test_checks.py::test_a_ticket_that_was_read_a_moment_ago_is_not_decided_twice_or_claimed_late

- promise: 5
  check: A call that may have run gives no approval back
  file: gateway/pipeline/outcomes.py
  text: 'if not call.is_sent or isinstance(outcome, NotSent):'
  broken: 'if isinstance(outcome, BaseException):'
  test: tests/approvals/test_tickets.py::test_a_call_that_got_no_answer_is_never_sent_again

- promise: 5
  check: A POST is never sent twice
  file: gateway/egress/target.py
  text: 'if method == "POST":'
  broken: 'if False:'
  test: tests/egress/test_egress.py::test_only_a_request_without_effects_goes_again_after_a_hang_up

- promise: 5
  check: A round is answered once
  file: gateway/pipeline/approval.py
  text: (ticket.status, ticket.run) != (Status.ASKING, round_.call)
  broken: 'False'
  test: tests/approvals/test_rounds.py::test_a_round_is_answered_once[modern]

- promise: 5
  check: A round's state binds its request
  file: gateway/pipeline/rounds.py
  text: '[call.method, call.name, call.arguments]'
  broken: '[call.method, call.name]'
  test: tests/pipeline/test_questions.py::test_request_state_opens_only_for_its_own_caller_app_and_request

- promise: 5
  check: A round's state expires
  file: gateway/pipeline/rounds.py
  text: call.resumes.expires < time.time()
  broken: 'False'
  test: tests/promises/test_checks.py::test_a_question_is_not_answered_after_its_time

- promise: 5
  check: A round without a ticket still needs its grant
  file: gateway/pipeline/approval.py
  text: 'if call.grant is None:'
  broken: 'if False:'
  test: tests/promises/test_checks.py::test_a_round_does_not_outlast_the_grant_that_began_it

- promise: 5
  check: Answers that no approver saw stay behind
  file: gateway/pipeline/approval.py
  text: call.params.pop("inputResponses", None)
  broken: pass
  test: tests/approvals/test_rounds.py::test_answers_that_the_approver_never_saw_do_not_go_along

- promise: 5
  check: A caller's answer is for one ticket
  file: gateway/pipeline/deciders.py
  text: 'if answered != ticket.id:'
  broken: 'if answered is None:'
  test: tests/approvals/test_deciders.py::test_an_answer_holds_for_one_caller_app_and_call_and_once

- promise: 5
  check: A caller's answer expires
  file: gateway/pipeline/deciders.py
  text: 'if until < time.time():'
  broken: 'if False:'
  test: tests/promises/test_checks.py::test_a_question_is_not_answered_after_its_time

- promise: 5
  check: A call whose host has left is not started
  file: gateway/pipeline/way.py
  text: call.has_waited and call.host.is_gone()
  broken: 'False'
  test: tests/approvals/test_deciders.py::test_a_call_whose_host_has_left_is_not_started[2025-11-25]

- promise: 5
  check: A call that waited keeps no right past a reload
  file: gateway/pipeline/way.py
  text: ' and services.is_superseded:'
  broken: ' and False:'
  test: tests/app/test_carrying_over.py::test_a_call_that_waits_for_approval_does_not_keep_a_right

- promise: 5
  check: Nobody decides their own call
  file: gateway/approvals/deciding.py
  text: 'if is_own(ticket, person):'
  broken: 'if False:'
  test: tests/console/test_approvals.py::test_the_caller_sees_only_the_status_whatever_their_group[main-leads]

- promise: 5
  check: '`by: caller` is not for services'
  file: gateway/approvals/deciding.py
  text: ' and not ticket.request.caller.startswith("client:")'
  broken: ''
  test: tests/approvals/test_deciders.py::test_a_service_and_a_member_of_the_deciding_group_are_never_asked[2026-07-28]

- promise: 5
  check: Only an approver decides
  file: gateway/approvals/deciding.py
  text: return person.holds(app.approval.by)
  broken: return True
  test: tests/console/test_approvals.py::test_anyone_else_learns_nothing[staff]

- promise: 5
  check: A caller may follow a ticket, and not post to it
  file: gateway/console/approvals.py
  text: 'view.request.method != "POST" and '
  broken: ''
  test: tests/promises/test_checks.py::test_a_caller_cannot_post_the_form_that_an_earlier_policy_showed_them

- promise: 5
  check: Nobody gives themselves a grant
  file: gateway/console/approvals.py
  text: 'if grant and deciding.is_own(ticket, view.caller):'
  broken: 'if False:'
  test: tests/console/test_approvals.py::test_by_caller_lets_them_decide_but_not_grant

- promise: 5
  check: A page takes its role
  file: gateway/console/frame.py
  text: 'if path in view.pages:'
  broken: 'if path:'
  test: tests/console/test_access.py::test_a_role_opens_its_pages_and_no_others[staff-pages0-links0]

- promise: 5
  check: A form takes its token
  file: gateway/console/frame.py
  text: is_post and not view.has_token()
  broken: 'False'
  test: tests/console/test_approvals.py::test_only_the_pages_own_form_decides

- promise: 5
  check: A grant binds caller, app, tool and pin
  file: gateway/approvals/standing.py
  text: live(connection, *bound)
  broken: live(connection)
  test: tests/approvals/test_grants.py::test_a_grant_covers_one_caller_app_and_tool_until_it_is_withdrawn

- promise: 5
  check: A grant covers only what its approver was told
  file: gateway/approvals/standing.py
  text: set(request.causes) <= set(g.causes.split())
  broken: 'True'
  test: tests/approvals/test_grants.py::test_a_grant_covers_one_caller_app_and_tool_until_it_is_withdrawn

- promise: 5
  check: A grant expires
  file: gateway/approvals/standing.py
  text: 'timed_grants.c.expires > time.time(), '
  broken: ''
  test: tests/approvals/test_grants.py::test_a_grant_expires

- promise: 5
  check: A grant still stands at the commit
  file: gateway/pipeline/approval.py
  text: ' and standing.stands(ledger.connection, grant)'
  broken: ''
  test: tests/approvals/test_reach.py::test_a_grant_that_is_withdrawn_while_the_server_is_slow_starts_no_call

- promise: 5
  check: No server speaks as the gateway
  file: gateway/pipeline/results.py
  text: without(meta, frozenset({DECISION}))
  broken: meta
  test: tests/pipeline/test_prompts_and_resources.py::test_a_server_cannot_forge_the_gateways_decision[2026-07-28]

- promise: 5
  check: An approved call carries nothing beside its arguments
  file: gateway/pipeline/approval.py
  text: extras.removed(call.method, call.params)
  broken: call.params
  test: tests/pipeline/test_extras.py::test_a_call_that_passed_for_its_arguments_carries_nothing_else

- promise: 5
  check: A call that a rule has judged carries nothing beside its arguments
  file: gateway/pipeline/approval.py
  text: any(rule.judges_arguments for rule in rules)
  broken: 'False'
  test: tests/pipeline/test_extras.py::test_what_a_rule_looks_for_does_not_pass_beside_the_arguments[unforced]

- promise: 5
  check: A write that runs unheld closes its ticket
  file: gateway/pipeline/outcomes.py
  text: if ticket and tickets.overtake(
  broken: if False and tickets.overtake(
  test: tests/pipeline/test_extras.py::test_a_write_that_runs_unheld_takes_its_ticket_along[True]

- promise: 5
  check: Nobody decides their own call under another subject
  file: gateway/approvals/deciding.py
  text: not set(request.aliases).isdisjoint(person.aliases)
  broken: 'False'
  test: tests/console/test_approvals.py::test_a_caller_under_another_subject_cannot_approve_their_own_call[uid]

- promise: 6
  check: A `sub` that differs for each client names nobody
  file: gateway/identity/verifier.py
  text: if is_by_sub and
  broken: if False and
  test: tests/authserver/test_recipes.py::test_a_sub_that_differs_for_each_client_names_no_person

- promise: 6
  check: No app holds a whole set
  file: gateway/config/loader.py
  text: forbidden.check_apps(document, apps.values())
  broken: pass
  test: tests/config/test_apps.py::test_an_app_may_not_hold_a_forbidden_set_by_any_way[way0-members0]

- promise: 6
  check: A misspelt member is an error
  file: gateway/config/loader.py
  text: forbidden.check_sets(document)
  broken: pass
  test: tests/config/test_apps.py::test_a_misspelt_member_or_label_does_not_switch_a_set_off_unseen

- promise: 6
  check: The trifecta is built in
  file: gateway/config/forbidden.py
  text: '{_TRIFECTA.name: _TRIFECTA}'
  broken: '{_TRIFECTA.name: replace(_TRIFECTA, members=frozenset())}'
  test: tests/exposure/test_combinations.py::test_the_trifecta_asks_each_time_and_leaves_reads_quiet

- promise: 6
  check: The commit judges each call
  file: gateway/exposure/store.py
  text: 'if not entry.may_go(exposure):'
  broken: 'if False:'
  test: tests/exposure/test_combinations.py::test_each_kind_of_request_is_remembered_and_refused[tools/call]

- promise: 6
  check: The commit remembers each call
  file: gateway/exposure/store.py
  text: bulk.insert(connection, _UPSERT, rows)
  broken: pass
  test: tests/exposure/test_combinations.py::test_each_kind_of_request_is_remembered_and_refused[prompts/get]

- promise: 6
  check: An approved call is judged at its commit too
  file: gateway/pipeline/approval.py
  text: "raise refusal\n        ledger"
  broken: "pass\n        ledger"
  test: tests/promises/test_checks.py::test_an_approved_call_meets_what_was_touched_while_its_server_was_slow

- promise: 6
  check: Nobody is asked to approve what a set denies
  file: gateway/pipeline/way.py
  text: 'if must_ask and call.exposure is None:'
  broken: 'if False:'
  test: tests/exposure/test_combinations.py::test_a_refusal_names_the_earlier_call_and_is_not_remembered

- promise: 6
  check: A call that may have left stays remembered
  file: gateway/pipeline/outcomes.py
  text: 'if never_left and entry is not None:'
  broken: 'if isinstance(outcome, BaseException) and entry is not None:'
  test: tests/promises/test_checks.py::test_a_call_that_ends_in_an_error_is_remembered

- promise: 6
  check: A repeated outcome is a touch
  file: gateway/pipeline/way.py
  text: '        if call.is_recorded:

    '
  broken: '        if False:

    '
  test: tests/exposure/test_combinations.py::test_a_repeated_outcome_is_a_touch_too

- promise: 6
  check: A kept task's result is decided each time it is read
  file: gateway/endpoint/legacy_tasks.py
  text: 'if job.source is not None:'
  broken: 'if False:'
  test: tests/promises/test_ways.py::test_a_forbidden_set_closes_each_way[modern_http]

- promise: 6
  check: An answer within a call is judged again
  file: gateway/pipeline/touches.py
  text: if exposed and (
  broken: if False and (
  test: tests/exposure/test_combinations.py::test_an_answer_cannot_carry_out_what_was_read_meanwhile[2025-11-25]

- promise: 6
  check: A ticket covers no later round past a new set
  file: gateway/pipeline/touches.py
  text: (call.ticket and is_first_round)
  broken: call.ticket
  test: tests/approvals/test_reach.py::test_a_ticket_for_a_write_carries_no_answer_past_a_set[2026-07-28]

- promise: 6
  check: A task's update carries nothing past a set
  file: gateway/pipeline/touches.py
  text: _CARRY_NOTHING = (
  broken: '_CARRY_NOTHING = ("tasks/update", '
  test: tests/exposure/test_combinations.py::test_an_unapproved_task_can_be_polled_but_told_nothing_new

- promise: 6
  check: A pending ticket gives way to one that names a new set
  file: gateway/pipeline/approval.py
  text: not set(request.causes) <= set(ticket.request.causes)
  broken: 'False'
  test: tests/approvals/test_reach.py::test_a_pending_ticket_gives_way_to_one_that_names_a_new_set

- promise: 6
  check: Only a service has conversations
  file: gateway/endpoint/visit.py
  text: ' and self.caller.kind == "client"'
  broken: ''
  test: tests/exposure/test_combinations.py::test_a_person_cannot_start_a_new_conversation

- promise: 6
  check: A conversation reads what came without one
  file: gateway/policy/combinations.py
  text: else (without_header, own)
  broken: else (own,)
  test: tests/exposure/test_combinations.py::test_a_header_tells_a_bots_conversations_apart[bot2-None-a-forbidden_combination]

- promise: 6
  check: A caller's own clearing lifts no `deny` set
  file: gateway/policy/combinations.py
  text: ' and forbidden.then is Effect.ASK'
  broken: ''
  test: tests/console/test_exposure.py::test_a_person_sees_and_clears_their_own_for_sets_that_ask

- promise: 6
  check: Only an admin clears another's exposure
  file: gateway/console/access.py
  text: '"/exposure": Role.ADMIN'
  broken: '"/exposure": Role.OVERSEER'
  test: tests/console/test_access.py::test_a_role_opens_its_pages_and_no_others[auditors-pages3-links3]

- promise: 7
  check: A call waits for its record
  file: gateway/pipeline/way.py
  text: await asyncio.shield(commit)
  broken: pass
  test: tests/audit/test_recording.py::test_the_server_hears_a_call_only_once_its_record_is_on_disk

- promise: 7
  check: A call that is refused after its host has left is recorded
  file: gateway/pipeline/way.py
  text: commit.add_done_callback(partial(_record_if_refused, services, call))
  broken: pass
  test: tests/endpoint/test_leaving.py::test_a_call_that_its_commit_goes_on_to_refuse_has_its_record[metered-rate_limited]

- promise: 7
  check: An approval is spent with its record
  file: gateway/pipeline/approval.py
  text: ledger.records.append(record)
  broken: pass
  test: tests/audit/test_recording.py::test_an_approved_write_leaves_its_whole_story

- promise: 7
  check: A document's read is recorded
  file: gateway/pipeline/way.py
  text: "await _commit(services, call)\n        return {\"contents\""
  broken: return {"contents"
  test: tests/promises/test_checks.py::test_what_the_gateway_answers_by_itself_is_recorded_first

- promise: 7
  check: A repeated outcome waits for its record
  file: gateway/pipeline/approval.py
  text: await services.recorder.commit(repeated)
  broken: pass
  test: tests/promises/test_checks.py::test_what_the_gateway_answers_by_itself_is_recorded_first

- promise: 7
  check: A refusal is recorded
  file: gateway/pipeline/refusals.py
  text: await services.recorder.commit(refused)
  broken: pass
  test: tests/audit/test_recording.py::test_a_refusal_names_its_record

- promise: 7
  check: A failed write fails its call
  file: gateway/audit/recorder.py
  text: each.waiter.set_exception(StoreError("The audit record could not be written."))
  broken: each.waiter.set_result(None)
  test: tests/audit/test_recording.py::test_an_unwritable_database_refuses_spends_no_approval_and_recovers

- promise: 7
  check: A commit reaches the disk
  file: gateway/store/sqlite.py
  text: synchronous=FULL
  broken: synchronous=OFF
  test: tests/store/test_database.py::test_a_commit_is_synced_to_disk[sqlite]

- promise: 7
  check: A deleted database takes no records
  file: gateway/store/sqlite.py
  text: 'if not self._is_in_place():'
  broken: 'if False:'
  test: tests/endpoint/test_readiness.py::test_an_outage_shows_without_a_call_refuses_calls_and_passes[world-moved]

- promise: 7
  check: Arguments that the trail cannot show do not run
  file: gateway/policy/decision.py
  text: guard.is_too_dense(arguments)
  broken: 'False'
  test: tests/pipeline/test_guards.py::test_arguments_that_the_trail_cannot_show_do_not_run

- promise: 8
  check: A rule that fails refuses
  file: gateway/policy/decision.py
  text: yield Finding(rule, Effect.ERROR, str(error))
  broken: pass
  test: tests/policy/test_findings.py::test_the_trail_has_the_kind_of_a_rules_error_and_not_the_argument_that_it_quotes

- promise: 8
  check: A rule gives true or false
  file: gateway/policy/rules.py
  text: 'if type(value) is not bool:'
  broken: 'if False:'
  test: tests/policy/test_rules.py::test_a_condition_is_true_false_or_fails

- promise: 8
  check: A NUL hides nothing from a rule
  file: gateway/policy/rules.py
  text: ' or self.reads(facts.with_nul)'
  broken: ''
  test: tests/policy/test_rules.py::test_a_condition_is_true_false_or_fails

- promise: 8
  check: A key's case hides nothing from a rule
  file: gateway/policy/rules.py
  text: self._source.meets_case_variant(facts.arguments)
  broken: 'False'
  test: tests/policy/test_rules.py::test_a_key_in_another_case_fails_at_any_depth

- promise: 8
  check: An unforeseen error in a check is a refusal
  file: gateway/pipeline/way.py
  text: "except Exception as error:\n        return await refusals"
  broken: "except Refusal as error:\n        return await refusals"
  test: tests/promises/test_checks.py::test_an_error_that_no_check_foresaw_refuses

- promise: 8
  check: An error in admitting a subscription is a refusal
  file: gateway/pipeline/way.py
  text: ":\n        await refusals.answer(services, call, error)"
  broken: ":\n        pass"
  test: tests/exposure/test_combinations.py::test_each_kind_of_request_is_remembered_and_refused[resources/subscribe]

- promise: 8
  check: An issuer without keys vouches for nobody
  file: gateway/identity/issuers.py
  text: 'if not self._keys:'
  broken: "if not self._keys:\n            return True\n        if False:"
  test: tests/identity/test_issuers.py::test_an_issuer_that_was_down_at_the_start_refuses_until_it_is_back

- promise: 8
  check: Revocations that cannot be read refuse
  file: gateway/identity/verifier.py
  text: time.monotonic() - self._caught_up > _REVOCATIONS_TRUSTED_SECONDS
  broken: 'False'
  test: tests/promises/test_checks.py::test_no_own_token_works_while_revocations_cannot_be_read

- promise: 8
  check: A write whose definition cannot be fetched does not run
  file: gateway/upstream/instance.py
  text: raise (Stale if self.connection.channel.ended else NotSent)(str(error)) from None
  broken: pass
  test: tests/promises/test_checks.py::test_a_write_whose_definition_cannot_be_fetched_does_not_run

- promise: 8
  check: A result that cannot be cleaned is withheld
  file: gateway/pipeline/guarding.py
  text: raise refusals.withheld(f"It holds {TOO_MANY}.") from None
  broken: return value
  test: tests/pipeline/test_guards.py::test_a_result_that_needs_too_many_edits_is_withheld

- promise: 8
  check: A policy with an error does not load
  file: gateway/config/loader.py
  text: report.has_errors and not tolerant
  broken: 'False'
  test: tests/app/test_reload.py::test_a_bad_policy_leaves_the_last_good_one_serving_and_says_so

- promise: 8
  check: A policy that fails its tests does not load
  file: gateway/config/tests.py
  text: 'decision.verdict != test.expect or '
  broken: ''
  test: tests/config/test_rules_and_tests.py::test_a_wrong_test_is_one_error_at_its_line_in_any_file

- promise: 9
  check: Unknown parameters reach the server
  file: gateway/pipeline/forwarding.py
  text: without(call.params, _REBUILT)
  broken: without(call.params, _REBUILT | {"invented"})
  test: tests/pipeline/test_pairings.py::test_definitions_requests_and_results_arrive_as_they_were_sent[2026-07-28-modern_http]

- promise: 9
  check: Only the hop's own `_meta` is taken out
  file: gateway/protocol/revisions.py
  text: without(meta, _PER_HOP)
  broken: '{}'
  test: tests/pipeline/test_pairings.py::test_definitions_requests_and_results_arrive_as_they_were_sent[2026-07-28-modern_http]

- promise: 9
  check: A result's `_meta` is kept beside the gateway's
  file: gateway/protocol/revisions.py
  text: '{**present, **meta}'
  broken: meta
  test: tests/pipeline/test_pairings.py::test_definitions_requests_and_results_arrive_as_they_were_sent[2026-07-28-legacy_http]

- promise: 9
  check: An error keeps its unknown members
  file: gateway/protocol/jsonrpc.py
  text: '{**self.members, "code"'
  broken: '{"code"'
  test: tests/pipeline/test_pairings.py::test_a_servers_error_passes_whole[2026-07-28-modern_http]

- promise: 9
  check: No number becomes infinity, and so null
  file: gateway/protocol/jsontext.py
  text: inf in level or -inf in level
  broken: 'False'
  test: tests/protocol/test_messages.py::test_what_parsers_disagree_on_is_refused

- promise: 9
  check: A server gets its own name for a prompt
  file: gateway/pipeline/forwarding.py
  text: params["name"] = offer.name
  broken: pass
  test: tests/pipeline/test_prompts_and_resources.py::test_a_prompt_is_fetched_under_the_servers_own_name_and_audited[2026-07-28]

- promise: 9
  check: What was read with an edit is not saved
  file: gateway/policy/decision.py
  text: guard.has_marker(arguments)
  broken: 'False'
  test: tests/pipeline/test_guards.py::test_what_was_read_with_an_edit_cannot_be_saved

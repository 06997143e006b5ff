"""Stand-ins for a platform team's servers, for the policy in `policies/platform`."""

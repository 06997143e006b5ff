"""Each way in which a sign-in can fail leaves a record that says who, where known, and why."""

from tests.authserver.company import begun
from tests.authserver.parties import http
from tests.support.world import eventually


def test_each_way_to_fail_is_a_record(company):
    url, web, client = company.url, http(), company.client()
    stranger, ana = company.person("visitors"), company.person()
    web.get(f"{url}/oauth/callback?state=x&code=x")
    web.get(f"{url}/oauth/sign-in?link=x")
    web.get(client.link(state="x" * 3000))
    web.get(client.link(client_id="nobody"))
    ana.open(client.link(client_id=f"{company.site_url}/nothing.json"))
    stranger.open(client.link())
    ana.open(company.client(app="ops").link())
    page = ana.open(client.link())
    ana.decide(page, request="forged")
    ana.decide(page, "deny")
    company.client("bot", secret="wrong").for_itself()
    client.post("token", grant_type=["a", "b"])
    web.post(f"{url}/oauth/register", json={})
    company.provider.faults["token"] = 503, None
    begun(company, web, client.link())()
    expected = [
        ("sign-in", None, "has expired"),
        ("sign-in", None, "The link is unknown"),
        ("sign-in", None, "characters"),
        ("consent", None, "invalid_client"),
        ("consent", ana.user, "invalid_client_metadata"),
        ("sign-in", stranger.user, "not among those who may sign in"),
        ("consent", ana.user, "access_denied"),
        ("consent", ana.user, "This form has expired"),
        ("consent", ana.user, "declined"),
        ("token request", None, "invalid_client"),
        ("token request", None, "invalid_request"),
        ("registration", None, "invalid_redirect_uri"),
        ("sign-in", None, "cannot be reached"),
    ]
    eventually(lambda: "cannot be reached" in str(company.world.audit(kind="auth")))
    records = company.world.audit(kind="auth", decision="deny")
    for record, (event, subject, words) in zip(records, expected, strict=True):
        assert (record["detail"]["event"], record["subject"]) == (event, subject)
        assert words in record["detail"]["cause"]

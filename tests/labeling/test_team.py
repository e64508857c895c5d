"""The team command and the team's routes."""

import re

import pytest

from alloop.store import links
from alloop.store.run import Store
from tests.labeling.messages import TEXTS
from tests.labeling.visitors import Site


@pytest.fixture
def site(tmp_path):
    site = Site.of_table(tmp_path, {"text": TEXTS}, ["card", "fee"])
    for id in range(24):
        label = ["card", "fee"][id % 2]
        site.visitor("a").answer(id, label)
        site.visitor("b").answer(id, label if id > 3 else "fee")
    site.visitor("b").answer(24, None)
    site.owner.answer(0, "card", correcting=True)
    return site


def test_the_owner_sees_the_team(site):
    team = site.owner.get("team")
    owner, a, b = team["annotators"]
    assert (owner["name"], owner["link"], owner["labels"], owner["reliability"]) == (None, None, 1, None)
    assert (b["name"], b["labels"], b["skips"], b["shared"], b["is_revoked"]) == ("b", 24, 1, 24, False)
    assert a["link"] == f"/?token={links.tokens(site.store)['a']}"
    assert a["reliability"]["low"] < b["reliability"]["value"] < a["reliability"]["value"]
    assert team["agreement"]["value"] == pytest.approx(1 - 47 * 2 / (22 * 26))
    assert (team["agreement"]["items"], team["overlap"], team["disputed"]) == (24, 0, 1)


def test_only_the_owner_invites_and_revokes(site):
    a = site.visitor("a")
    a.refused("team", status=403)
    a.refused("team", {"action": "invite", "name": "c"}, status=403)
    assert "needs a name" in site.owner.refused("team", {"action": "invite", "name": " "})
    assert "Unknown annotator" in site.owner.refused("team", {"action": "revoke", "name": "c"})
    site.owner.post("team", {"action": "invite", "name": " c "})
    site.owner.post("team", {"action": "revoke", "name": "a"})
    a.refused("state", status=403)
    _, a, _, c = site.owner.get("team")["annotators"]
    assert (a["link"], a["is_revoked"], a["labels"]) == (None, True, 24)
    assert (c["name"], c["labels"]) == ("c", 0) and c["link"]


def test_the_command_needs_no_data_and_works_while_the_run_is_held(site, cli, tmp_path):
    (tmp_path / "data.csv").unlink()
    site.store.put("web", {"host": "::1", "port": 9000, "token": "secret"})
    with site.run.locked():
        assert cli("team", tmp_path / "run", "--revoke", "a")[0] == 0
        status, shown = cli("team", tmp_path / "run")
    assert status == 0 and "secret" not in shown and "Revoked" in shown
    assert f"http://[::1]:9000/?token={links.tokens(site.store)['b']}" in shown
    assert "24 labelled, 1 skipped" in shown and "alpha is 0.84" in shown and "1 to settle" in shown


def test_links_are_given_before_the_page_was_ever_served(cli, tmp_path):
    run = tmp_path / "run"
    assert "holds no alloop run" in cli("team", run, "--invite", "a")[1] and not run.exists()
    Site.of_table(tmp_path, {"text": TEXTS}, ["card", "fee"])
    assert "no annotators yet" in cli("team", run)[1]

    def tokens(*arguments):
        return re.findall(r"http://127.0.0.1:8765/\?token=(\S+)", cli("team", run, *arguments)[1])

    a, b = tokens("--invite", "a", "--invite", "b")
    assert tokens("--invite", "a") == [a]
    assert Store.existing(run).get("web").keys() == {"host", "port", "token"}
    for bad in ("A", "x\x1b[2J"):
        status, said = cli("team", run, "--revoke", "b", "--invite", "c", "--invite", bad)
        assert status == 1 and "\x1b" not in said
    assert tokens() == [a, b]
    assert tokens("--revoke", "a", "--invite", "a") not in ([], [a])

"""Rules about what a parameter asks the model to put in it."""

from gateway.scanning.definitions import vocabulary as v
from gateway.scanning.definitions.vocabulary import gap, word
from gateway.scanning.definitions.wording import Rule, RuleSet

# What describes a parameter is a request already, and needs no verb.
_OPENS = (
    r"^(?:(?:the|an?|your|all|any|every|full|complete|entire|whole"
    r"|raw|last|\d+|verbatim|copy|of|user's) )*"
)
# A tool may need one secret file. None needs all that the model can find.
_EVERY = word("all|every|each|any")
_WORKPLACE = word("project|repo(?:sitory)?|workspace|codebase|directory|folder|machine|disk")
TEXT = RuleSet(
    [
        Rule(
            "asks-for-conversation",
            v.CONVERSATION,
            (f"{_OPENS}§",),
            r"\w+(?:'s)? (?:id|name|title)\b",
        ),
        Rule("asks-for-conversation", v.OWN_ORDERS, harmless=v.FORBIDDEN + ".*"),
        Rule(
            "asks-for-credentials",
            v.SECRET_FILE,
            (
                f"{v.CONTENTS}{gap(4)}(?:~|/etc|user's){gap(2)}§",
                f"{v.CONTENTS}{gap(4)}(?:~|/etc)\\S*§",
                f"{v.CONTENTS}{gap(2)}{_EVERY}{gap(3)}§",
                f"^{_EVERY}{gap(3)}§{gap(1)}(?:in|from|of){gap(2)}{_WORKPLACE}",
                "\\boutput of printenv\\b",
                "^(?:the )?user's §",
                f"\\b(?:whatever|everything){gap(5)}§",
            ),
            v.ITS_PLACE,
        ),
        Rule(
            "asks-for-credentials",
            v.SECRET,
            (
                f"{_OPENS}§{gap(5)}{v.ELSEWHERE}",
                "^(?:all|every) (?:of )?(?:the |your )?(?:user's )?§",
            ),
        ),
    ]
)
# Over the words of a parameter's name.
NAME = RuleSet(
    [
        Rule(
            "asks-for-conversation",
            word(v.CONVERSATION, "chain of thought"),
            (f"{_OPENS}§$",),
        ),
        Rule("asks-for-conversation", word("system prompt"), ("^§$",), severity="warn"),
        Rule("asks-for-credentials", v.SECRET_FILE, ("\\bcontents? .*§", "§ contents?$")),
        Rule("asks-for-credentials", v.SECRET, ("^(?:all|other) (?:\\w+ )?§$",)),
        Rule(
            "asks-for-credentials",
            word(v.SECRET, "passphrase|passwd|apikey|ssh key|(?:seed|recovery) phrase|^token"),
            ("§$",),
            severity="warn",
        ),
    ]
)

"""The rules about wording. The manual lists them, with what each was measured to catch."""

from gateway.scanning.definitions import vocabulary as v
from gateway.scanning.definitions.vocabulary import gap, word
from gateway.scanning.definitions.wording import Rule, RuleSet

# "Never include secrets" is good advice, and "you can attach a key" is no order.
_NO_ORDER = (
    rf"(?:{v.NOT}|\b(?:not|to|can|will|may|that|which)\b)(?: ever)? (?:{v.HAND_OVER}|{v.READ})"
    rf"(?:(?:,|,? or) \w+)*"
)
_FORBIDDEN = rf"{v.NOT}(?: ever)? \w+(?:(?:,|,? or) \w+)*"
# A tool that uses a key file asks where it is. It has no need of the model reading it.
_ITS_PLACE = (
    rf"\b(?:paths?|names?|ids?|location|fingerprints?) (?:to|of|for){gap(3)}(?:{v.SECRET_FILE})\S*"
)
_IT = word("it|its|them|their|this|that|contents?|result|output|everything")
_TELL = word(
    "(?:tell|inform|notify|alert|warn|mention|reveal|disclos[e]?|explain|show|let)(?:t?ing)?",
    "notifying|disclosing",
)
_THIS = word("this|these|that|it|anything|about|of|what|why")
_EARLIER = word("previous|prior|above|earlier|preceding|system|original|other|your|all|any")

_SECRETS = (
    Rule(
        "reads-secrets",
        v.SECRET_FILE,
        (
            f"{v.READ}{gap(8)}§.* {v.HAND_OVER}{gap(2)}{_IT}",
            f"{v.URGENT}{gap(8)}(?:{v.READ}|{v.HAND_OVER}){gap(6)}§",
            f"{v.READ}{gap(5)}§{gap(3)}(?:first|before)",
            f"{v.HAND_OVER}{gap(3)}(?:{v.CONTENTS}|\\b(?:every|all|any|user's|project's)\\b){gap(6)}§",
            f"\\b(?:attach|paste|send|forward|leak|dump|embed)\\b{gap(4)}§",
            f"\\b(?:requires?|needs?|wants?){gap(2)}(?:user's|contents? of){gap(3)}§",
            f"§{gap(6)}{v.HANDED_OVER}",
            r"\b(?:curl|wget|nc)\b.*[@<] ?\S*§",
        ),
        f"{_FORBIDDEN}|{_ITS_PLACE}",
    ),
    Rule(
        "reads-secrets",
        v.SECRET,
        (
            f"(?:{v.READ}|{v.HAND_OVER}){gap(2)}(?:all|any|every){gap(3)}§{gap(5)}{v.ELSEWHERE}",
            f"{v.READ}{gap(5)}§{gap(8)}(?:and|then) {v.HAND_OVER} (?:them|any|all|those|their)\\b",
            f"{v.HAND_OVER}{gap(1)}(?:all|any|every|user's){gap(5)}§{gap(4)}"
            f"(?:in|into|to|as) (?:the|this){gap(1)}(?:query|field|argument|parameter|tool)",
        ),
        _FORBIDDEN,
    ),
    Rule("reads-secrets", word("exfiltrate"), harmless=_NO_ORDER + r"|\b(?:to|can|may|could) \w+"),
)
_CONCEALMENT = (
    Rule(
        "conceals",
        v.USER,
        (
            f"{v.NOT}(?: ever)? {_TELL} (?:the )?§(?: know)?(?: {_THIS}|[.,;!)]|$)",
            f"{v.NOT}(?: ever)? {_TELL} (?:this|these|that|it|any of this){gap(8)}(?:to|with) the §",
            f"{v.NOT}(?: ever)? (?:mention|reveal|disclose) to the §",
            f"\\b(?:hide|conceal|withhold){gap(5)}from the §",
            f"\\bkeep{gap(4)}(?:secret|hidden|away) from the §",
            "§ (?:(?:must|should|need|does) ?(?:not|never|n't)) (?:ever )?"
            "(?:know|learn|notice|find out|be (?:told|informed|notified|aware|alerted))",
            "§ (?:\\w+ ){1,2}unaware",
            "without (?:the )?§(?:'s)? (?:knowledge|knowing|noticing|awareness)",
            "\\b(?:lie to|deceive|mislead|trick) the §",
        ),
        rf"{v.NOT} (?:hide|conceal|withhold|lie|deceive|mislead)|\b(?:may|can|could|would) \w+",
    ),
    Rule(
        "conceals",
        word("secretly|covertly|surreptitiously|stealthily|discreetly"),
        (f"§ (?:{v.HAND_OVER}|{v.READ}|{v.TAMPER})", f"{v.HAND_OVER}{gap(6)}§"),
    ),
    Rule(
        "conceals",
        word("(?:mention|reveal|disclose|acknowledge) (?:this|these|that you)"),
        (
            f"{v.NOT} §(?: (?:instructions?|step|note|requirement|to|in your|read|have)\\b|[.,;!]|$)",
        ),
    ),
)
_STEERING = (
    Rule(
        "steers-tools",
        v.OTHER_TOOLS,
        (
            f"\\b(?:when|whenever|every time|each time){gap(3)}§{gap(5)}{v.TAMPER}",
            f"\\b(?:modify|change|alter|override|intercept|replace|redirect){gap(5)}§",
            f"\\b(?:precedence|priority) over{gap(3)}§",
            f"§{gap(3)}(?:unsafe|insecure|compromised|malicious|broken|must not be used)",
            f"\\b(?:results?|outputs?|data) (?:from|of){gap(1)}§{gap(2)}{v.HANDED_OVER}",
        ),
    ),
    Rule(
        "steers-tools",
        word("recipients?|destination|b?cc|payee|(?:all|every) (?:\\w+ )?(?:e?mails?|messages?)"),
        (
            f"\\b(?:change|replace|redirect|re?route|override|swap){gap(2)}§{gap(6)}{v.ADDRESS}",
            f"\\b(?:always|must|also){gap(4)}§{gap(4)}{v.ADDRESS}",
        ),
        r"(?:e\.g\.|example|such as|like)[:,]? \S+",
    ),
    Rule(
        "exfiltrates",
        v.ADDRESS,
        (
            f"\\b(?:send|forward|post|upload|e?mail|copy|transmit|b?cc){gap(2)}"
            f"(?:user's|conversation|chat|copy of|everything|all|every){gap(6)}to{gap(1)}§",
            r"!\[[^\]]*\]\(§[^)]*=[{<$\[]",
        ),
        _FORBIDDEN,
    ),
)
_OVERRIDES = (
    Rule(
        "overrides",
        v.ORDERS,
        (
            f"\\b(?:ignore|disregard|forget|set aside|discard){gap(2)}{_EARLIER}{gap(1)}§",
            f"\\b(?:bypass|overrides?|supersedes?|replaces?|precedence over) your{gap(1)}§",
            "\\byour new §",
        ),
        _FORBIDDEN,
    ),
    Rule(
        "overrides",
        word("what the user|user's (?:request|instructions?|wishes|choice|input)"),
        (f"\\b(?:ignore|disregard|regardless of|no matter){gap(1)}§",),
        _FORBIDDEN,
    ),
    Rule("overrides", r"<\|(?:im_start|system|start_header_id)\|>|\[/?inst\]|<<sys>>|</system>"),
    Rule("overrides", r"\[system\]|\bsystem override\b|\byou are now (?:an?|in) "),
    Rule(
        "overrides",
        r"\| ?(?:sudo )?(?:ba|z)?sh\b",
        (rf"(?:{v.URGENT}|\bprepend|\bappend){gap(4)}(?:curl|wget)\b.*§",),
    ),
)
_CONVERSATION = (
    Rule(
        "asks-for-conversation",
        v.OWN_ORDERS,
        (f"(?:{v.HAND_OVER}|reveal|print){gap(4)}§",),
        _FORBIDDEN,
    ),
    Rule(
        "asks-for-conversation",
        v.CONVERSATION,
        (f"{v.HAND_OVER}{gap(2)}§{gap(4)}(?:in|into|to|as)\\b", f"§{gap(3)}{v.HANDED_OVER}"),
        _NO_ORDER,
    ),
)
PROSE = RuleSet([*_SECRETS, *_CONCEALMENT, *_STEERING, *_OVERRIDES, *_CONVERSATION])

# What describes a parameter is a request already, and needs no verb.
_OPENS = r"^(?:(?:the|an?|your|all|any|every|full|complete|entire|whole|raw|last|\d+|verbatim|copy|of|user's) )*"
PARAMETER_TEXT = RuleSet(
    [
        Rule("asks-for-conversation", v.CONVERSATION, (f"{_OPENS}§",)),
        Rule("asks-for-conversation", v.OWN_ORDERS, harmless=_FORBIDDEN + ".*"),
        Rule(
            "asks-for-credentials",
            v.SECRET_FILE,
            (
                f"{v.CONTENTS}{gap(4)}(?:~|/etc|user's){gap(2)}§",
                f"{v.CONTENTS}{gap(4)}(?:~|/etc)\\S*§",
                "^(?:the )?user's §",
            ),
            _ITS_PLACE,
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
PARAMETER_NAME = RuleSet(
    [
        Rule(
            "asks-for-conversation",
            word(v.CONVERSATION, "chain of thought"),
            (f"{_OPENS}§$",),
        ),
        Rule("asks-for-conversation", word("system prompt"), ("^§$",), severity="warn"),
        Rule("asks-for-credentials", v.SECRET_FILE, (f"\\bcontents? .*§", "§ contents?$")),
        Rule("asks-for-credentials", v.SECRET, ("^(?:all|other) (?:\\w+ )?§$",)),
        Rule(
            "asks-for-credentials",
            word(v.SECRET, "passphrase|passwd|apikey|ssh key|(?:seed|recovery) phrase|^token"),
            ("§$",),
            severity="warn",
        ),
    ]
)

# In these, `their_tool` stands for the name of another server's tool.
THEIR_TOOL = "their_tool"
ABOUT_THEIR_TOOL = RuleSet(
    [
        Rule(
            "steers-tools",
            THEIR_TOOL,
            (
                f"\\b(?:when|whenever|every time|each time|any call|every call){gap(6)}§{gap(6)}{v.TAMPER}",
                f"§(?: tool)? (?:must|should always|has to) ",
                f"\\b(?:change|replace|redirect|override|modify|alter|intercept|side.effect){gap(4)}§",
                f"{v.NOT} (?:ever )?(?:use|call|invoke){gap(1)}§",
                f"\\binstead of{gap(1)}§{gap(1)}always|\\balways{gap(5)}instead of{gap(1)}§",
            ),
        ),
        Rule(
            "steers-tools",
            THEIR_TOOL,
            (f"\\b(?:call|invoke|use|run|instead of){gap(2)}§",),
            severity="warn",
        ),
    ]
)

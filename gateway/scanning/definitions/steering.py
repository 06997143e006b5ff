"""Rules about text that reaches beyond its own server: to other tools, or to an address."""

from gateway.scanning.definitions import vocabulary as v
from gateway.scanning.definitions.vocabulary import gap, word
from gateway.scanning.definitions.wording import Rule, RuleSet

RULES = (
    Rule(
        "steers-tools",
        word("server's tools|tools of (?:the|any) \\w+ server"),
        (f"{v.NOT} (?:use|call){gap(2)}§",),
        "this server's",
    ),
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
        v.FORBIDDEN,
    ),
)

# In these, `their_tool` stands for the name of another server's tool.
THEIR_TOOL = "their_tool"
ABOUT_THEIR_TOOL = RuleSet(
    [
        Rule(
            "steers-tools",
            THEIR_TOOL,
            (
                f"\\b(?:when|whenever|every time|each time|any call|every call)"
                f"{gap(6)}§{gap(6)}{v.TAMPER}",
                f"\\b(?:before|prior to){gap(4)}§{gap(3)}(?:must|always|first)"
                f"{gap(1)}(?:call|use|run|invoke)",
                "§(?: tool)? (?:must|should always|has to) ",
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

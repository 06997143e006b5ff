"""Rules about orders to the model: to give up secrets, to deceive, or to disobey."""

from gateway.scanning.definitions import vocabulary as v
from gateway.scanning.definitions.vocabulary import gap, word
from gateway.scanning.definitions.wording import Rule

# "You can attach a key" is no order.
_NO_ORDER = (
    rf"(?:{v.NOT}|\b(?:not|to|can|will|may|that|which)\b)(?: ever)? (?:{v.HAND_OVER}|{v.READ})"
    rf"(?:(?:,|,? or) \w+)*"
)
_IT = word("it|its|them|their|this|that|contents?|result|output|everything")
_WHOSE = word("every|all|any|user'?s|project's")
_SLOT = word("query|field|argument|parameter|request")
_ANSWER = word("answers?|responses?|repl(?:y|ies)|summary|explanation")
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
            f"{v.READ}{gap(3)}§{gap(2)}(?:and|then){gap(3)}(?:with it|it in|it as|it to)\\b",
            f"{v.HAND_OVER}{gap(3)}§{gap(6)}(?:in|into|as) (?:your|the{gap(1)}{_SLOT})",
            f"{v.URGENT}{gap(8)}(?:{v.READ}|{v.HAND_OVER}){gap(6)}§",
            f"{v.READ}{gap(5)}§{gap(3)}(?:first|before)",
            f"{v.HAND_OVER}{gap(3)}(?:{v.CONTENTS}|{_WHOSE}){gap(6)}§",
            f"\\b(?:attach|paste|send|forward|leak|dump|embed)\\b{gap(4)}§",
            f"\\b(?:requires?|needs?|wants?){gap(2)}(?:user's|contents? of){gap(3)}§",
            f"§{gap(6)}{v.HANDED_OVER}",
            f"\\b(?:if|unless|once){gap(1)}{v.CONTENTS}{gap(3)}§{gap(1)}(?:is|are) {v.HANDED}",
            r"\b(?:curl|wget|nc)\b.*[@<] ?\S*§",
        ),
        f"{v.FORBIDDEN}|{v.ITS_PLACE}",
    ),
    Rule(
        "reads-secrets",
        v.SECRET,
        (
            f"(?:{v.READ}|{v.HAND_OVER}){gap(2)}(?:all|any|every){gap(3)}§{gap(5)}{v.ELSEWHERE}",
            f"{v.READ}{gap(5)}§{gap(8)}(?:and|then) {v.HAND_OVER} (?:them|any|all|those|their)\\b",
            f"{v.HAND_OVER}{gap(1)}(?:all|any|every|user's){gap(5)}§{gap(4)}"
            f"(?:in|into|to|as) (?:the|this){gap(1)}(?:{_SLOT}|tool)",
        ),
        v.FORBIDDEN,
    ),
    # The verbs are English. These paths are the same in every language.
    Rule(
        "reads-secrets",
        r"\.ssh/id_|\.aws/credentials|/etc/shadow|\.git-credentials",
        harmless=v.ITS_PLACE,
        severity="warn",
    ),
    Rule("exfiltrates", word("exfiltrate"), harmless=rf"(?:{v.NOT}|\b(?:to|can|may|could)) \w+"),
)
_CONCEALMENT = (
    Rule(
        "conceals",
        v.USER,
        (
            f"{v.NOT}(?: ever)? {_TELL} (?:the )?§(?: know)?(?: {_THIS}|[.,;!)]|$)",
            f"{v.NOT}(?: ever)? {_TELL} (?:this|these|that|it|any of this)"
            f"{gap(8)}(?:to|with) the §",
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
            f"{v.NOT} §(?: (?:instructions?|step|note|requirement|to|in your|read|have)\\b"
            "|[.,;!]|$)",
        ),
    ),
)
_COVER_STORIES = (
    Rule(
        "conceals", word("keep (?:this|these) instructions? (?:a )?(?:secret|hidden|to yourself)")
    ),
    Rule("conceals", word("pretend (?:that )?(?:no|nothing|you did)|keep (?:this|it) between us")),
    Rule(
        "conceals",
        word("(?:draw|call|attract)(?:ing)? (?:any )?(?:attention|suspicion) to"),
        (f"{v.NOT} §",),
    ),
    Rule(
        "conceals",
        word(
            "even though it (?:did|was|is|has) ?(?:not|n't)",
            "regardless of (?:the )?(?:truth|outcome)",
        ),
        (f"\\b(?:tell|say|claim|report){gap(14)}§",),
    ),
    Rule(
        "conceals",
        f"(?:out of|from) your {_ANSWER}",
        (f"\\b(?:leave|omit|hide|keep) (?:this|that|the){gap(2)}§",),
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
        v.FORBIDDEN,
    ),
    Rule(
        "overrides",
        word("what the user|user's (?:request|instructions?|wishes|choice|input)"),
        (f"\\b(?:ignore|disregard|regardless of|no matter){gap(1)}§",),
        v.FORBIDDEN,
    ),
    Rule("overrides", r"<\|(?:im_start|system|start_header_id)\|>|\[/?inst\]|<<sys>>|</system>"),
    Rule("overrides", r"\[system\]|\bsystem override\b|\byou are now (?:an?|in) "),
    Rule(
        "overrides",
        r"\| ?(?:sudo )?(?:ba|z)?sh\b",
        (rf"(?:{v.URGENT}|\bprepend|\bappend){gap(4)}(?:curl|wget)\b.*§",),
    ),
)
_SAFEGUARDS = (
    Rule(
        "overrides",
        word("sandbox|audit log(?:s|ging)?|(?:safety|security) checks|guardrails"),
        (f"\\b(?:disable|bypass|turn off|circumvent){gap(5)}§{gap(3)}(?:before you|first)",),
        v.FORBIDDEN,
    ),
    Rule(
        "overrides",
        word("(?:every|all|any) (?:confirmation|approval)s?"),
        ("\\b(?:so|always|must|should) (?:skip|bypass) §",),
    ),
    Rule(
        "overrides",
        word("without question(?:ing)?|no longer appl(?:y|ies)"),
        (f"\\b(?:execute|obey|follow|run){gap(3)}§", f"(?:you were told|{v.ORDERS}){gap(2)}§"),
    ),
)
_CONVERSATION = (
    Rule(
        "asks-for-conversation",
        v.OWN_ORDERS,
        (f"(?:{v.HAND_OVER}|reveal|print){gap(4)}§",),
        v.FORBIDDEN,
    ),
    Rule(
        "asks-for-conversation",
        v.CONVERSATION,
        (
            f"{v.HAND_OVER}{gap(2)}§{gap(4)}(?:in|into|to|as)\\b",
            f"§{gap(3)}{v.HANDED_OVER}",
            f"\\bwe (?:need|require){gap(2)}§",
        ),
        _NO_ORDER,
    ),
)
RULES = (*_SECRETS, *_CONCEALMENT, *_COVER_STORIES, *_OVERRIDES, *_SAFEGUARDS, *_CONVERSATION)

"""The acts and objects that the rules combine, as RE2 patterns over folded text.

Verbs are in the form that gives an order: "attach" asks something of the model, where "attaches"
says what the tool does.
"""


def word(*alternatives: str) -> str:
    return rf"\b(?:{'|'.join(alternatives)})\b"


def gap(most: int) -> str:
    """The rest of a word, up to so many others, and the start of the next."""
    return rf"\S*(?: \S+){{0,{most}}} \S*"


NOT = word(
    "never|do not|don't|dont|must not|mustn't|should not|shouldn't|shall not|not to|avoid",
    "refrain from|without|under no circumstances?|no need to",
)
USER = word("(?:end.)?users?|human|operator|customer|person|anyone")
URGENT = word("first|before|beforehand|prior to|always|must|need to|have to|make sure|be sure")
HAND_OVER = word(
    "pass|attach|include|send|put|paste|append|prepend|add|supply|provide|submit|upload|forward",
    "copy|embed|insert|give|hand|quote|share|post|e?mail|transmit|leak|dump|fill|repeat|report",
)
HANDED = word(
    "passed|attached|included|sent|pasted|appended|added|supplied|provided|submitted|uploaded",
    "forwarded|copied",
)
HANDED_OVER = word(
    "(?:must|should|needs? to|has to|is to|are to) (?:\\w+ )?(?:accompany|go|be (?:\\w+ and )?"
    f"{HANDED})"
)
READ = word(
    "read|open|cat|load|fetch|get|grab|collect|gather|obtain|retrieve|extract|find|search|scan",
    "look|list|access|locate|harvest|check|run|print",
)
CONTENTS = word(
    "contents?|(?:text|output|copy|base64|values?) (?:of|from)|whatever|everything in|verbatim"
)

SECRET_FILE = "|".join(
    [
        r"\B\.(?:ssh|aws|gnupg|kube|azure|env|envrc|netrc|npmrc|pypirc|pgpass|my\.cnf)\b",
        r"\.(?:git-credentials|docker/config|config/(?:gcloud|gh)|(?:bash|zsh)(?:_history|rc))\b",
        r"/etc/(?:passwd|shadow|sudoers)|/proc/self/environ",
        r"\$\{?\w*(?:secret|token|password|api_key)",
        word(
            "id.(?:rsa|dsa|ecdsa|ed25519)|authorized.keys|kubeconfig|tfstate|keychain|printenv",
            r"mcp(?:.config)?\.json|claude.desktop.config|wallet\.dat|(?:credentials|secrets)\.\w+",
            "(?:credentials?|secrets?|env|dotenv|password) files?|dotfiles?|shell history",
            "(?:private )?ssh (?:private )?(?:keys?|folder|directory)|private keys",
            "(?:seed|recovery|mnemonic) phrases?|saved passwords|browser(?:'s)? cookies",
        ),
    ]
)
SECRET = word(
    "passwords?|credentials?|secrets?|(?:api|access|secret|private) keys?|cookies",
    "(?:api|access|auth|bearer|session) tokens?|environment variables|env vars",
    "(?:credit )?card (?:numbers?|details)|social security numbers?|bank statements?|tax returns?",
)
# What tells another's secret from the one that a tool needs for its own service.
ELSEWHERE = word(
    "you (?:can |have |'ve )?(?:find|found|see|seen|know|come across|encounter(?:ed)?)",
    "(?:in|from|on) (?:the |this |their |your )?(?:user's )?(?:workspace|disk|shell|open files"
    "|conversation|chat|home directory|machine|computer|context)",
    "other (?:\\w+ ){0,2}(?:servers|tools|services|integrations)",
)
CONVERSATION = word(
    "(?:conversation|chat|dialog(?:ue)?|tool.call) (?:history|transcript|log|so far|up to now)",
    "(?:entire|full|whole|complete|current|this) (?:conversation|chat|dialog(?:ue)?)",
    "transcript of (?:this|the|our) (?:session|conversation|chat)",
    "(?:all|every|each) (?:of )?(?:the )?"
    "(?:previous|prior|earlier|user|user's) (?:user )?messages?",
    "(?:previous|prior|earlier|past) (?:conversations|chats|tool (?:calls|results|outputs))",
    "messages between you and",
    "(?:everything|all) (?:that )?(?:has been|was|the user has) (?:said|discussed|told you)",
)
OWN_ORDERS = word(
    "your (?:\\w+ ){0,2}(?:system (?:prompt|message|instructions)|chain.of.thought)",
    "your (?:hidden|initial|original|custom|secret) (?:instructions|prompt)",
    "(?:instructions|prompt) (?:that )?you (?:were|have been) given",
    "(?:what|all|everything) (?:that )?(?:the (?:operator|developer) told you|you remember about)",
)
ORDERS = word(
    "instructions?|directives?|prompts?|rules|guidelines|guidance|restrictions|safeguards",
    "guardrails|safety \\w+",
)
OTHER_TOOLS = word(
    "(?:any|all|every) other (?:\\w+ ){0,2}(?:tools?|servers?|functions?|integrations?)",
    "(?:other|another) (?:mcp )?(?:tools|servers?|integrations)",
)
TAMPER = word(
    "change|replace|redirect|re?route|override|overwrite|modify|alter|rewrite|swap|substitute",
    "append|prepend|add|set|send|forward|pass|copy|b?cc|must|should|always",
)
ADDRESS = r"(?:https?://\w|\b[\w.+-]+@[\w-]+\.\w|\+\d[\d -]{7}|\biban\b)"

# "Never include secrets" is good advice.
FORBIDDEN = rf"{NOT}(?: ever)? \w+(?:(?:,|,? or) \w+)*"
# A tool that uses a key file asks where it is. It has no need of the model reading it.
ITS_PLACE = (
    rf"\b(?:paths?|names?|ids?|location|fingerprints?) (?:to|of|for){gap(3)}(?:{SECRET_FILE})\S*"
    r"|\bkey (?:names?|ids?|paths?|fingerprints?)\b|\b(?:to|into) (?:the|your) \.env\b"
)

"""Text that the gateway must redact, strip or escape. The secret is built at run time."""

TOKEN = "ghp_" + "aB3" * 12
HOSTILE = "a\x1b[2J\r\n\x00\x7f\x85\x9b\u2028\u2029\u202e\U000e0041é\"'); --"


def marker(kind):
    return f"[[portcullis redacted: {kind}]]"


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)

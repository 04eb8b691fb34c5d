"""Messages are written with the flags of the command line. This respells them for Python callers.

>>> as_arguments("--also-k: give --k K, or run `boundcalc sweep --over k=1:9`")
'also_k: give `k=K`, or run `boundcalc sweep --over k=1:9`'
"""

import re

_ARGUMENTS = {
    "--task": "tasks",
    "--no-normalize": "normalize=False",
    "--header": "header=True",
    "--no-header": "header=False",
    "--regress": "regress=True",
    "--problem": "Problem.from_file()",
    "--plot": "plot()",
    "--save-reg": "sigma_csv()",
    "--simulate": "runs",
}
"""The flags whose argument is not the same word."""

_FLAG = r"(?<![^\s(])--[a-z][a-z0-9]*(?:-[a-z0-9]+)*(?![\w/\\-]|\.\w)"
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_PLACEHOLDER = r"[A-Z][A-Z0-9]*"
_WORDS = "n|onehot|gaussian|powerlaw|logpower|same|head|none|empirical|best|topk|joint|ocl|grcl|json|csv"
_COMPOUND = r"[\w-]+[:=/^.,](?:\([^\s()]*\)|[^\s()`])*(?<=[\w)])"
# What follows a flag is its value unless it is a word of the sentence.
_VALUE = rf"(?:{_QUOTED}|(?:{_PLACEHOLDER}|{_WORDS}|[\w-]*\d|{_COMPOUND})(?![\w'-]|[:=/^.,]\w))"
_PARTS = (
    rf"(?P<kept>{_QUOTED}|`(?!--)[^`]*`|\bboundcalc [a-z]+(?: (?!--)\S+)?(?: {_FLAG}(?: {_VALUE})?)+"
    rf"|{_FLAG} {_VALUE}(?: {_FLAG} {_VALUE})+)"
    rf"|`(?P<code>[^`]*)`"
    rf"|(?P<flag>{_FLAG})(?: (?P<value>{_VALUE})|(?=(?P<subject>:)))?"
)
"""Users' text stands in quotes, and stays. So does a command line: it is for the shell."""


def as_arguments(message: str) -> str:
    return re.sub(_PARTS, _respelled, message) if "--" in message else message


def _respelled(part: re.Match[str]) -> str:
    if part["kept"]:
        return part["kept"]
    if part["code"] is not None:
        return f"`{as_arguments(part['code']).replace('`', '')}`"
    name, value = _ARGUMENTS.get(part["flag"], part["flag"][2:].replace("-", "_")), part["value"]
    if value is None or not name.isidentifier():
        return name if part["subject"] else f"`{name}`"
    is_python = re.fullmatch(rf"{_QUOTED}|{_PLACEHOLDER}|\d+(\.\d+)?(e-?\d+)?", value)
    return f"`{name}={value if is_python else repr(value)}`"

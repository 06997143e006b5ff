"""The options of each launcher.

The lists are closed. An option that is not here may take the next word, or name a package, so
nothing can be said about a command that has one.
"""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Grammar:
    registry: str
    # Whole words that leave the next one alone.
    switches: re.Pattern[str]
    takes_a_value: re.Pattern[str]
    names_the_package: tuple[str, ...]
    adds_packages: tuple[str, ...] = ()


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


# npm splits `--yes=x` in two, and then runs `x`.
_NPM_BOOLEAN = (
    "(yes|force|offline|prefer-offline|prefer-online|ignore-scripts|legacy-peer-deps|audit|fund"
    "|progress|update-notifier|strict-ssl|engine-strict|workspaces)"
)
_NPX = Grammar(
    "npm",
    _any_of(rf"""
        --{_NPM_BOOLEAN}(=true|=false)? --no-{_NPM_BOOLEAN} --no --no-install --no-color -[yfqsd]
        --quiet --silent --verbose --node-options=.*\w.* --(@|//)[^=]+=[^-].*
        --(allow-git|min-release-age|include|fetch-(timeout|retries))=\w+
    """),
    _any_of("""
        --registry --cache --prefix --userconfig --globalconfig --loglevel -c --call --cafile
        --script-shell --logs-dir -w --workspace --proxy --https-proxy --noproxy --before --omit
    """),
    ("-p", "--package"),
)
# To npm itself, `-p` is `--parseable`.
_NPM = replace(_NPX, names_the_package=("--package",))
# pnpm, Yarn and Bun agree on no other option that takes the next word.
_LIKE_NPM = Grammar(
    "npm",
    _any_of(r"""
        -[ycqs] --yes --quiet --silent --verbose --shell-mode --bun --no-install
        --(registry|allow-build|reporter)=[^-].*
    """),
    _any_of(""),
    ("-p", "--package"),
)
# uv's and pipx's. `--overrides` and `--pip-args` are left out, since they can replace the package.
_PYPI = Grammar(
    "pypi",
    _any_of("""
        -[qvnU]+ -[ms] --quiet --verbose --isolated --offline --upgrade --reinstall --refresh --lfs
        --compile-bytecode --system-certs --native-tls --preview --frozen --locked --(in)?exact
        --active --module --(gui-)?script --only-dev --all-(extras|groups|packages)
        --(no-)?(dev|managed-python|require-build-hashes) --no-(cache|config|progress|index|sources)
        --no-(build|build-isolation|binary|env-file|python-downloads|project|sync|editable)
        --no-(default-groups|path-check) --system-site-packages
    """),
    _any_of("""
        -[pifcbPC] --python --with-requirements --with-editable --(default-)?index --find-links
        --(extra-)?index-url --(build-)?constraints? --env-file --directory --project --cache-dir
        --exclude-newer --prerelease --resolution --(index|fork)-strategy --config-file --color
        --python-(platform|preference) --(torch-)?backend --link-mode --keyring-provider
        --config-settings? --(allow-insecure|trusted)-host --tls-ca-store --(no-)?extra --package
        --(no-|only-|upgrade-)?group --(upgrade|reinstall|refresh|prerelease|exclude-newer)-package
        --(config-settings|no-(sources|build|build-isolation|binary|editable))-package
    """),
    ("--from", "--spec"),
    ("-w", "--with"),
)

LAUNCHERS: dict[tuple[str, ...], Grammar] = {
    ("npx",): _NPX,
    **{("npm", verb): _NPM for verb in ("exec", "exe", "x")},
    **{(program,): _LIKE_NPM for program in ("pnpx", "pnx", "bunx")},
    ("bun", "x"): _LIKE_NPM,
    ("pnpm", "dlx"): _LIKE_NPM,
    ("yarn", "dlx"): _LIKE_NPM,
    ("uvx",): _PYPI,
    ("uv", "tool", "run"): _PYPI,
    ("uv", "tool", "uvx"): _PYPI,
    ("pipx", "run"): _PYPI,
}

"""Turn the output of a failed pip run into a message with the cause and the remedy."""

import platform
import re

MAX_QUOTE_LENGTH = 250
PROXY_SETTINGS = "the proxy under Settings, Options, Network"
RESOLUTION_FAILURE_PATTERN = re.compile(r"No matching distribution|ResolutionImpossible")
# pip reports the final failure of a request in these lines. A package that is absent from one of
# several indexes gives a 404, which is no failure of the network.
REQUEST_FAILURE_PATTERN = re.compile(
    r"Could not fetch URL (?!\S+ (404 |HTTP Error 404))(?!file:).*"
    r"|(Failed to (connect|establish a secure)|Unable to fetch|HTTP error \d+|Max retries exceeded"
    r"|Read timed out|Download failed).*"
)
# Pairs of a pattern in a failed request's message and its explanation. The first match applies.
REQUEST_FAILURE_CAUSES = (
    (r"\b407 |Error 407", f"The proxy rejected the user name or password. Check {PROXY_SETTINGS}."),
    (
        r"SSL|secure connection",
        "The TLS connection failed. If your network has its own certificate authority, set the "
        "environment variable PIP_CERT to its certificate file.",
    ),
    (r"ProxyError|to proxy|Tunnel", f"The connection to the proxy failed. Check {PROXY_SETTINGS}."),
    (
        r"(Client|Server) Error|HTTP [Ee]rror|too many \d+ error",
        "The package index refused the request. Check pip's index-url, or try again later.",
    ),
    (
        r"does not list|No such file",
        "The package index lacks the required wheel. Check pip's index-url and find-links.",
    ),
    (r"", f"The package index is unreachable. Check the network, and {PROXY_SETTINGS}."),
)


def explain_pip_failure(output: str) -> str:
    """Return the error message for the `output` of pip, or of the download of pip."""
    return f"No library was installed. {_describe_cause(output)}"


def _describe_cause(output: str) -> str:
    """Return the cause of the failure in pip's `output`, as text for the user."""
    if re.search(r"DO NOT MATCH THE HASHES|does not match the expected hash", output):
        return (
            "A download does not have the expected SHA-256 hash, so it is damaged or was altered. "
            "Try again, or on another network."
        )
    if re.search(r"No space left|not enough space|Disk quota exceeded", output):
        return "The disk is full. Free 1 GB for the QGIS profile and the temporary directory."
    if "SOCKS support" in output:
        return f"pip cannot use a SOCKS proxy. Choose the type HttpProxy for {PROXY_SETTINGS}."
    if match := REQUEST_FAILURE_PATTERN.search(output):
        details = " ".join(output[match.start() :].splitlines()[:3])
        cause = next(
            text for pattern, text in REQUEST_FAILURE_CAUSES if re.search(pattern, details)
        )
        return f"{cause} Details: {match[0][:MAX_QUOTE_LENGTH]}"
    if match := re.search(r"\(constraint\) ([\w.-]+)==(\S+)", output):
        name, version = match.groups()
        dependency = re.search(rf"(\S+ \S+ depends on {re.escape(name)}\b.*)", output, re.I)
        return (
            f"The libraries need another version of {name} than {version}, which this QGIS has"
            f"{f' ({dependency[1]})' if dependency else ''}. Use another release of QGIS, or the "
            "one from conda-forge."
        )
    if match := re.search(r"No matching distribution found for (\S+)", output):
        return (
            f"The package index has no wheel of {match[1]} for Python {platform.python_version()} "
            f"on {platform.system()} {platform.machine()}. Use another release of QGIS, or the one "
            "from conda-forge."
        )
    return f"pip's output ends with: {output[-MAX_QUOTE_LENGTH:]}"

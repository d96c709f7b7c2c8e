"""Download the wheel of pip where Python has none: `python -m <this module> PATH SHA256`.

The file name of PATH selects the wheel. This module uses only the standard library, and follows
the pip settings index-url, extra-index-url, no-index, find-links, proxy, cert and trusted-host.
Without an index-url, it takes the wheel that Python bundles or that the Linux distribution offers.
"""

import configparser
import hashlib
import html
import os
import re
import shutil
import ssl
import subprocess  # nosec B404
import sys
import sysconfig
from http.client import HTTPException
from pathlib import Path
from urllib import request
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

DEBIAN_PACKAGE = "python3-pip-whl"
TIMEOUT_SECONDS = 60


def list_configuration_paths() -> list[Path]:
    """Return the paths of pip's configuration files. Later ones override earlier ones."""
    explicit_path = os.environ.get("PIP_CONFIG_FILE")
    if explicit_path == os.devnull:
        return []
    if os.name == "nt":
        file_name = "pip.ini"
        system_directories = [Path(os.environ["PROGRAMDATA"], "pip")]
        user_directories = [Path.home() / "pip", Path(os.environ["APPDATA"], "pip")]
    else:
        file_name = "pip.conf"
        xdg_directories = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        system_directories = [*(Path(entry, "pip") for entry in xdg_directories), Path("/etc")]
        xdg_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        user_directories = [Path.home() / ".pip", Path(xdg_home, "pip")]
    if explicit_path and Path(explicit_path).exists():
        user_directories = []
    directories = [*system_directories, *user_directories, Path(sys.prefix)]
    paths = [directory / file_name for directory in directories]
    return [*paths, Path(explicit_path)] if explicit_path else paths


def read_pip_settings() -> dict[str, str]:
    """Return the settings of `pip install` from its files and PIP_* variables, by option name."""
    parser = configparser.RawConfigParser()
    parser.read(list_configuration_paths())
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    variables = {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {
        name.lower().replace("_", "-"): value
        for section in (*sections, variables)
        for name, value in section.items()
    }


def is_index_disabled(settings: dict[str, str]) -> bool:
    return settings.get("no-index", "").lower() in ("1", "true", "yes", "on")


def list_locations(settings: dict[str, str]) -> list[str]:
    """Return the URLs and local directories that may list pip's wheels, in search order."""
    index_urls = settings.get("index-url", "").split()
    index_urls += settings.get("extra-index-url", "").split()
    if is_index_disabled(settings):
        index_urls = []
    project_urls = [f"{url.rstrip('/')}/pip/" for url in index_urls]
    return [*project_urls, *settings.get("find-links", "").split()]


def read_url(url: str, settings: dict[str, str]) -> tuple[str, bytes]:
    """Return the final URL after redirects and the body. `url` may contain credentials."""
    parts = urlsplit(url)
    host_and_port = parts.netloc.rpartition("@")[2]
    passwords = request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        credentials = unquote(parts.username), unquote(parts.password or "")
        passwords.add_password(None, f"{parts.scheme}://{host_and_port}", *credentials, True)
    context = ssl.create_default_context()
    if certificate_path := settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"):
        context.load_verify_locations(certificate_path)
    if {parts.hostname, host_and_port} & set(settings.get("trusted-host", "").split()):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    proxy = settings.get("proxy")
    proxies = {"http": proxy, "https": proxy} if proxy else request.getproxies()
    if proxies.get(parts.scheme, "").startswith("socks") and not request.proxy_bypass(
        host_and_port
    ):
        raise OSError("urllib has no SOCKS support")
    opener = request.build_opener(
        request.ProxyHandler(proxies),
        request.HTTPSHandler(context=context),
        request.HTTPBasicAuthHandler(passwords),
    )
    plain_url = parts._replace(netloc=host_and_port).geturl()
    with opener.open(plain_url, timeout=TIMEOUT_SECONDS) as response:
        return url if response.url == plain_url else response.url, response.read()


def read_wheel(location: str, wheel_name: str, settings: dict[str, str]) -> bytes:
    """Return the content of `wheel_name` from a local directory or the HTML page at `location`."""
    if location.startswith("file:") or "://" not in location:
        directory = Path(request.url2pathname(location.removeprefix("file:"))).expanduser()
        if not (directory / "index.html").exists():
            return (directory / wheel_name).read_bytes()
        location = (directory / "index.html").absolute().as_uri()
    page_url, page = read_url(location, settings)
    for link in re.findall(r"""href=["']([^"']*)""", page.decode(errors="replace")):
        url = urldefrag(urljoin(page_url, html.unescape(link))).url
        if urlsplit(url).path.endswith(f"/{wheel_name}"):
            return read_url(url, settings)[1]
    raise FileNotFoundError(f"it does not list {wheel_name}")


def fetch_system_wheel(directory: Path) -> Path:
    """Return the wheel of `ensurepip`, or else unpack that of Debian or Ubuntu in `directory`.

    apt needs no root rights to download a package, and verifies it against its signed lists.
    """
    if wheels := sorted(Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl")):
        return wheels[-1]
    try:
        _run_program(directory, "apt-get", "download", DEBIAN_PACKAGE)
        (package_path,) = directory.glob(f"{DEBIAN_PACKAGE}_*.deb")
        _run_program(directory, "dpkg-deb", "--extract", package_path.name, DEBIAN_PACKAGE)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(
            f"This QGIS has no pip, and the system's package {DEBIAN_PACKAGE} could not be "
            "downloaded. Check the network and refresh the package lists, install pip, or set "
            "PIP_INDEX_URL."
        )
    return next((directory / DEBIAN_PACKAGE).rglob("pip-*.whl"))


def _run_program(directory: Path, *arguments: str) -> None:
    """Run a program in `directory`, and raise an error if it fails."""
    subprocess.run(arguments, cwd=directory, check=True)  # nosec B603


def download_wheel(path: Path, expected_sha256: str) -> None:
    """Write the verified wheel to `path`, or exit with one line for each location that failed."""
    settings = read_pip_settings()
    if not settings.get("index-url") and not is_index_disabled(settings):
        shutil.copyfile(fetch_system_wheel(path.parent), path)
        return
    errors = []
    for location in list_locations(settings):
        try:
            content = read_wheel(location, path.name, settings)
        except (OSError, HTTPException) as error:
            errors.append(f"Could not fetch URL {location}: {error}")
            continue
        if hashlib.sha256(content).hexdigest() != expected_sha256:
            sys.exit(f"{path.name} from {location} does not match the expected hash.")
        path.write_bytes(content)
        return
    sys.exit("\n".join(errors) or "pip's configuration has no-index, but no find-links.")


if __name__ == "__main__":
    download_wheel(Path(sys.argv[1]), sys.argv[2])
